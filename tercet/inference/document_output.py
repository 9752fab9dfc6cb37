"""Decides whether `translate` writes a table or a document, and refuses an output that fits neither."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..data.formats.registry import has_known_extension
from ..data.output.writers import WRITERS
from ..data.sources.source import STANDARD_INPUT, Source
from ..errors import TercetError
from ..options.fields import without_none
from ..options.groups import TABLE_OPTIONS
from ..translation.formats.registry import DOCUMENT_EXTENSIONS
from ..utils.logging import logger
from .table_output import OutputPath

_SAME_FORMAT = {
    ".markdown": ".md",
    ".htm": ".html",
    ".xhtml": ".html",
    ".pot": ".po",
    ".xliff": ".xlf",
    ".arb": ".json",
}
_NOT_PLAIN_TEXT = (".gz", ".bz2", ".xz", ".zst", ".zip", ".pdf", ".doc", ".odt", ".rtf", ".pptx", ".epub", ".xml")


def is_table(output: OutputPath) -> bool:
    return Path(output).suffix.lower() in WRITERS


def find_document(sources: Sequence[Source], output: OutputPath, options: Mapping[str, Any]) -> Path:
    """Return the one input file, if it is a document of the kind that `output` names."""
    tables = f"--output must end in {', '.join(WRITERS)}, not {Path(output).name!r}"
    if len(sources) != 1 or sources[0].objects is not None or sources[0].name == STANDARD_INPUT:
        raise TercetError(f"{tables}, unless --input is one document.")
    path = Path(sources[0].name)
    if (kind := kind_of(path)) is None:
        raise TercetError(f"{tables}: {path} is no document. Those end in {', '.join(DOCUMENT_EXTENSIONS)}.")
    if kind_of(Path(output)) != kind:
        raise TercetError(f"A document keeps its format. Give --output a {kind} file, not {Path(output).name!r}.")
    if given := [name for name in without_none(options) if name in TABLE_OPTIONS and name != "encoding"]:
        raise TercetError(f"--{given[0]} applies to tables, and so {tables}.")
    return path


def mention_documents(sources: Sequence[Source]) -> None:
    """Tell the user who gives a document without asking for one back that it is read as rows."""
    for source in sources[:1]:
        suffix = Path(source.name).suffix.lower()
        if suffix in DOCUMENT_EXTENSIONS and suffix != ".txt" and os.path.isfile(source.name):
            logger.info(f"{source} is read as rows. To translate it as a document, pass --output NAME{suffix}.")


def kind_of(path: Path) -> str | None:
    """Return the usual extension of a document's format. A name such as `news.de` means plain text."""
    suffix = path.suffix.lower()
    if suffix in DOCUMENT_EXTENSIONS:
        return _SAME_FORMAT.get(suffix, suffix)
    return None if has_known_extension(path.name) or suffix in _NOT_PLAIN_TEXT else ".txt"
