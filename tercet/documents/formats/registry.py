"""Chooses a document's format by its extension, and translates the document."""

from importlib import import_module
from pathlib import Path

from ...data.sources.foreign import refuse_foreign_format
from ...data.sources.source import Source
from ...errors import TercetError
from ...utils.files import replacing_file
from ..segments import TranslateSegments
from .passages import BrokenDocument
from .text_files import read_text_file

# The module of each format, which is imported on first use. It has `translate_text(text, translate)`, or
# `translate_bytes` if the format is not text, and `CHARSET` if a file can declare its encoding.
_FORMATS = {
    ".txt": "plain_text",
    **dict.fromkeys((".md", ".markdown"), "markdown"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    ".srt": "srt",
    ".vtt": "vtt",
    **dict.fromkeys((".json", ".arb"), "json"),
    **dict.fromkeys((".po", ".pot"), "po"),
    **dict.fromkeys((".xlf", ".xliff"), "xliff"),
    ".docx": "docx",
}
DOCUMENT_EXTENSIONS = tuple(_FORMATS)
MAX_DOCUMENT_BYTES = 200 * 2**20


def translate_document(source: Path, target: Path, translate: TranslateSegments, encoding: str | None = None) -> None:
    """Write `source` to `target` with its text translated. An unknown extension means plain text.

    `translate` is called once, with all segments. An earlier `target` stays whole if anything fails.
    """
    name = _FORMATS.get(source.suffix.lower(), "plain_text")
    module = import_module(f".{name}", __package__)
    content = _read(source)
    if name == "plain_text":
        refuse_foreign_format(Source(str(source)), content[:512])
    try:
        if hasattr(module, "translate_bytes"):
            translated = module.translate_bytes(content, translate)
        else:
            file = read_text_file(source, content, encoding, getattr(module, "CHARSET", None))
            translated = file.encode(module.translate_text(file.text, translate))
    except BrokenDocument as error:
        raise TercetError(f"Cannot read {source}: {error}") from error
    with replacing_file(target) as temporary:
        temporary.write_bytes(translated)


def _read(source: Path) -> bytes:
    try:
        with source.open("rb") as file:
            content = file.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        raise TercetError(f"Cannot read {source}: {error.strerror}.") from error
    if len(content) > MAX_DOCUMENT_BYTES:
        raise TercetError(f"{source} is larger than the limit of {MAX_DOCUMENT_BYTES // 2**20} MB. Split it.")
    return content
