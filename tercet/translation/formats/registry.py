"""Chooses a document's format by its extension, and translates the document."""

import codecs
from importlib import import_module
from pathlib import Path
from types import ModuleType

from ...data.sources.lines import refuse_foreign_format
from ...data.sources.source import Source
from ...errors import TercetError
from ...storage.files import replacing_output
from ..segments import TranslateSegments
from .catalogue import fill_catalogue
from .passages import BrokenDocument
from .text_files import is_utf8, read_text_file

# The module of each format, which is imported on first use. It has `translate_text(text, translate)`, or
# `translate_bytes` if the format is not text, or a `CATALOGUE` class. It has `CHARSET` if a file can declare its
# encoding, and `for_output(text, source_file, target)` if a translation must declare something else than its source.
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

    `translate` is called once, with all segments. An earlier `target` stays whole if anything fails, and is kept
    as a backup if it changes. If it is a catalogue, only what it lacks is translated.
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
            translated = _translate_text(module, source, content, target, translate, encoding)
    except BrokenDocument as error:
        raise TercetError(f"Cannot read {source}: {error}") from error
    with replacing_output(target) as temporary:
        temporary.write_bytes(translated)


def _translate_text(
    module: ModuleType, source: Path, content: bytes, target: Path, translate: TranslateSegments, encoding: str | None
) -> bytes:
    charset = getattr(module, "CHARSET", None)
    file = output_file = read_text_file(source, content, encoding, charset)
    if not hasattr(module, "CATALOGUE"):
        text = module.translate_text(file.text, translate)
    elif not target.is_file() or not (existing := _read(target)).removeprefix(codecs.BOM_UTF8).strip():
        text = fill_catalogue(module.CATALOGUE(file.text), None, target, translate)
    else:
        catalogue = module.CATALOGUE(file.text)
        output_file = read_text_file(target, existing, None if is_utf8(existing) else encoding, charset)
        try:
            text = fill_catalogue(catalogue, module.CATALOGUE(output_file.text), target, translate)
        except BrokenDocument as error:
            raise TercetError(
                f"Cannot add the messages of {source} to {target}: {error} {target} is unchanged. "
                "Correct it, or choose another --output."
            ) from error
    if hasattr(module, "for_output"):
        text = module.for_output(text, file, target)
    return output_file.encode(text)


def _read(source: Path) -> bytes:
    try:
        with source.open("rb") as file:
            content = file.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        raise TercetError(f"Cannot read {source}: {error.strerror}.") from error
    if len(content) > MAX_DOCUMENT_BYTES:
        raise TercetError(f"{source} is larger than the limit of {MAX_DOCUMENT_BYTES // 2**20} MB. Split it.")
    return content
