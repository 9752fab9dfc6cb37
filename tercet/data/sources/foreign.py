"""Names the formats that are not text, so that such a file is not blamed on its encoding."""

import re

from ...errors import TercetError
from .source import Source, file_extension

_AS_TEXT = "Save its text as .txt or .csv."
_UNPACK = "Unpack it, and give the folder."
# By the first bytes: what the file is, and the cure.
_SIGNATURES = {
    rb"%PDF-\d": ("a PDF", "Extract its text, for example with pdftotext."),
    rb"PK\x03\x04": ("a ZIP archive or an Office document", f"{_UNPACK} A workbook's name must end in .xlsx or .ods."),
    rb"\xd0\xcf\x11\xe0": ("an old Office document", f"{_AS_TEXT} A workbook's name must end in .xls."),
    rb"\{\\rtf": ("RTF", _AS_TEXT),
    rb"Rar!\x1a|7z\xbc\xaf|.{257}ustar[\0 ]": ("an archive of files", _UNPACK),
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": ("an image", "Give a file of text."),
    rb"SQLite format 3\0": ("an SQLite database", "Export a table as CSV."),
    rb"PAR1\x15": ("Parquet", "Its name must end in .parquet."),
    rb"\x80[\x04\x05]\x95|\x93NUMPY": ("a binary file of Python's", "Save its data as CSV or JSON Lines."),
}
_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml |!doctype html|html[ >])", re.IGNORECASE)


def refuse_foreign_format(source: Source, head: bytes) -> None:
    """Raise an error if the first bytes show a format that cannot be read as lines."""
    for signature, (name, cure) in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            raise TercetError(f"{source} is {name}, and cannot be read as text. {cure}")
    if file_extension(source.name) != ".txt" and (markup := _MARKUP.match(head)):
        name = "XML" if b"xml" in markup[2].lower() else "HTML"
        raise TercetError(
            f"{source} is {name}, which tercet does not read. {_AS_TEXT} To learn the markup too, name it .txt."
        )
