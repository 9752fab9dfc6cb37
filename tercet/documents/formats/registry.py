"""Chooses a document's format by its extension, and translates the document."""

from importlib import import_module
from pathlib import Path

from ...errors import TercetError
from ...utils.files import replacing_file
from ..segments import TranslateSegments
from .text_files import read_text_file

# The module of each format. It is imported on first use, with its library.
_FORMATS = {
    ".txt": "plain_text",
}
DOCUMENT_EXTENSIONS = tuple(_FORMATS)
MAX_DOCUMENT_BYTES = 200 * 2**20


def translate_document(source: Path, target: Path, translate: TranslateSegments, encoding: str | None = None) -> None:
    """Write `source` to `target` with its text translated. An unknown extension means plain text.

    `translate` is called once, with all segments. An earlier `target` stays whole if anything fails.
    """
    module = import_module(f".{_FORMATS.get(source.suffix.lower(), 'plain_text')}", __package__)
    file = read_text_file(source, _read(source), encoding, getattr(module, "CHARSET", None))
    translated = file.encode(module.translate_text(file.text, translate))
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
