"""Chooses a document's format by its extension, and translates the document."""

from importlib import import_module
from pathlib import Path

from ...data.formats.registry import has_known_extension
from ...data.sources.source import Source
from ...errors import TercetError
from ...storage.files import replacing_output
from ..segments import TranslateSegments
from .job import Job, ReportKept, warn_of_kept
from .passages import BrokenDocument

PLAIN_TEXT = "plain_text"
# The module of each format, which is imported on first use. Its `translate_file(job)` returns the target's bytes.
FORMATS = {
    ".txt": PLAIN_TEXT,
    **dict.fromkeys((".md", ".markdown"), "markdown"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    ".srt": "srt",
    ".vtt": "vtt",
    **dict.fromkeys((".json", ".arb"), "json"),
    **dict.fromkeys((".po", ".pot"), "po"),
    **dict.fromkeys((".xlf", ".xliff"), "xliff"),
    ".docx": "docx",
}
_NOT_PLAIN_TEXT = (".gz", ".bz2", ".xz", ".zst", ".zip", ".pdf", ".doc", ".odt", ".rtf", ".pptx", ".epub", ".xml")


def format_of(path: Path) -> str | None:
    """Return the name of a document's format, or None for a table or the like. `news.de` means plain text."""
    suffix = path.suffix.lower()
    return FORMATS.get(suffix) or (None if has_known_extension(path.name) or suffix in _NOT_PLAIN_TEXT else PLAIN_TEXT)


def translate_document(
    source: Path,
    target: Path,
    translate: TranslateSegments,
    encoding: str | None = None,
    report_kept: ReportKept = warn_of_kept,
    with_numbers: bool = False,
) -> None:
    """Write `source` to `target` with its text translated.

    `translate` is called once, with all segments. An earlier `target` stays whole if anything fails, and is kept
    as a backup if it changes. If the earlier `target` is a catalogue, only what it lacks is translated.
    """
    module = import_module(f".{format_of(source) or PLAIN_TEXT}", __package__)
    job = Job(Source(str(source), encoding=encoding), target, translate, report_kept, with_numbers)
    try:
        translated = module.translate_file(job)
    except BrokenDocument as error:
        raise TercetError(f"Cannot read {source}: {error}") from error
    with replacing_output(target) as temporary:
        temporary.write_bytes(translated)
