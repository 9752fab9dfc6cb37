"""Reads a document, decodes a text document, and encodes its translation in the same way."""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from itertools import islice

from ...data.sources.lines import detect_encoding
from ...data.sources.source import Source
from ...errors import TercetError
from ...utils.logging import logger

MAX_DOCUMENT_BYTES = 50 * 2**20
MAX_LINES = 1_000_000

_BYTE_ORDER_MARK = "\ufeff"
_UNICODE_ENCODINGS = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")  # UTF-32's mark begins as UTF-16's


@dataclass(frozen=True)
class TextFile:
    text: str  # with its own line ends
    encoding: str
    byte_order_mark: str
    charset: re.Pattern[str] | None  # finds the format's declaration of an encoding; the name is the group `name`

    def can_hold(self, text: str) -> bool:
        try:
            text.encode(self.encoding)
        except UnicodeEncodeError:
            return False
        return True

    def encode(self, translated: str) -> bytes:
        """Encode as the source was encoded, or as UTF-8 if that encoding lacks a character of the translation."""
        if self.can_hold(translated):
            return (self.byte_order_mark + translated).encode(self.encoding)
        logger.warning(f"The translation is written as UTF-8, because {self.encoding} lacks some of its characters.")
        if self.charset and (declared := self.charset.search(translated)):
            translated = translated[: declared.start("name")] + "UTF-8" + translated[declared.end("name") :]
        return translated.encode()


def read_document(source: Source, limit: int | None = None) -> bytes:
    limit = limit or MAX_DOCUMENT_BYTES
    try:
        with open(source.name, "rb") as file:
            content = b"".join(islice(iter(lambda: file.read(2**20), b""), limit // 2**20 + 1))
    except OSError as error:
        raise TercetError(f"Cannot read {source}: {error.strerror}.") from error
    if len(content) > limit:
        raise TercetError(f"{source} is larger than the limit of {limit // 2**20} MB. Split it.")
    return content


def read_text_file(source: Source, charset: re.Pattern[str] | None = None, content: bytes | None = None) -> TextFile:
    """Decode by the byte order mark, else by --encoding, else by the file's declaration, else by detection."""
    content = read_document(source) if content is None else content
    marked = next((name for name in _UNICODE_ENCODINGS if content.startswith(_BYTE_ORDER_MARK.encode(name))), None)
    encoding = marked or source.encoding or _declared_encoding(content, charset) or _detected_encoding(source, content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, errors="replace").count("\n") + 1
        raise TercetError(
            f"{source}, line {line}: this is not {encoding}. Name the right one with --encoding."
        ) from error
    if "\0" in text:
        raise TercetError(
            f"{source}: a NUL byte is not text. For UTF-16 without a byte order mark, pass --encoding utf-16-le."
        )
    return TextFile(text.removeprefix(_BYTE_ORDER_MARK), encoding, _BYTE_ORDER_MARK if marked else "", charset)


def _declared_encoding(content: bytes, charset: re.Pattern[str] | None) -> str | None:
    """Return the encoding that the file names, unless the name is unknown or the content disproves it."""
    if charset and (declared := charset.search(content.decode("latin-1"))):
        with suppress(LookupError, UnicodeError):
            if declared[0] in content.decode(declared["name"]):
                return codecs.lookup(declared["name"]).name
    return None


def is_utf8(content: bytes) -> bool:
    with suppress(UnicodeDecodeError):
        return "\0" not in content.decode()
    return False


def _detected_encoding(source: Source, content: bytes) -> str:
    with suppress(UnicodeDecodeError):
        content.decode()
        return "utf-8"
    encoding = detect_encoding(list(islice(BytesIO(content), MAX_LINES)), source, 1)
    logger.info(f"{source}: the encoding is {encoding}")
    return encoding
