"""Lists the file formats, and finds the format of a source."""

from ..sources.lines import first_bytes
from ..sources.source import Source, file_extension
from . import conll, csv, dataset, excel, fasttext, json, parallel_text, parquet, subtitles, wikiextractor
from .base import Format

FORMATS: list[Format] = [
    conll.CONLL,
    conll.CONLLU,
    csv.CSV,
    csv.TSV,
    excel.EXCEL,
    parquet.PARQUET,
    *parallel_text.TRANSLATION_FORMATS,
    subtitles.SUBTITLES,
    wikiextractor.WIKIEXTRACTOR,
    json.JSON,
    json.JSON_LINES,
    fasttext.FASTTEXT,
    csv.TEXT,
]


def find_format(source: Source) -> Format:
    """Return the format that the source's extension names, or else the one that recognizes its first bytes."""
    if source.objects is not None:
        return dataset.DATASET
    named = _format_for_name(source.name)
    if named and named is not csv.TEXT:
        return named
    head = first_bytes(source).decode("utf-8-sig", errors="replace")
    return next((one for one in FORMATS if one.recognizes and one.recognizes(head)), csv.TEXT)


def has_known_extension(name: str) -> bool:
    """Return whether a file name ends like a data file's, such as `pairs.tsv` or `text.txt.gz`."""
    return _format_for_name(name) is not None


def _format_for_name(name: str) -> Format | None:
    extension = file_extension(name)
    return next((file_format for file_format in FORMATS if extension in file_format.extensions), None)
