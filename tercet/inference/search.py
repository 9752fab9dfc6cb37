"""Finds the rows of a corpus that match each query best, or that are near-duplicates of each other."""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from ..architectures.model_command import model_command
from ..data.output.table_output import (
    OutputPath,
    StoredRows,
    check_not_an_input,
    check_output_file,
    unused_names,
    write_table,
)
from ..data.output.writers import WORKBOOK_TYPES, to_json
from ..data.readers.inputs import Inputs, line_inputs
from ..data.sources.source import DataCounts, Notices, Source, file_extension
from ..errors import TercetError
from ..options.groups import TABLE_OPTIONS
from ..options.keywords import Names
from .embed import SentenceEncoder, read_inputs
from .engines import TO_EMBED, EngineName, open_engine
from .inputs import is_one_text, require_at_least
from .search_index import Match, best_matches, near_duplicates

if TYPE_CHECKING:
    from ..hub.download import ModelArgument, TokenizerArgument

_MAX_CHARACTERS = 200_000  # of one text, which are about 100 pages
_TABLE_FLAG = re.compile(rf"--({'|'.join(TABLE_OPTIONS)})\b")


@model_command
def search(
    model: "ModelArgument",
    inputs: Any = None,
    *,
    corpus: Any = None,
    output: OutputPath | None = None,
    top_k: int | None = None,
    duplicates: bool = False,
    threshold: float | None = None,
    engine: EngineName = "torch",
    quantization: Literal["int8"] | None = None,
    columns: Names | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    input_columns: Names | None = None,
    input_sheet: str | None = None,
    input_header: bool | None = None,
    input_delimiter: str | None = None,
    input_encoding: str | None = None,
    dataset_name: str | None = None,
    dataset_config_name: str | None = None,
    split: str = "test",
    tokenizer: "TokenizerArgument" = None,
    device: str | None = None,
    revision: str | None = None,
) -> list[dict[str, Any]] | None:
    """Find the rows of a corpus that match each query best, or the groups of near-duplicates in the corpus.

    Matches are ranked by meaning and by shared words. The corpus's vectors are kept in the cache for the next search.
    A text that the model's vocabulary cannot read is never found, and such a query finds nothing.

    Args:
        model: A folder, a Hub name or a loaded model. Any encoder will do.
        inputs: A query, a list of queries or rows, a DataFrame, a dataset, or a `Path`. A string is a query. Only with
            `output` can a single string name a file.
        corpus: A path, a list of texts or rows, a DataFrame or a dataset.
        output: A .csv, .tsv, .xlsx, .xlsm or .jsonl file. It gets each query's row with `match_score` and the matched
            row's columns as `match_NAME`. With `duplicates`, it gets the corpus's rows with `duplicate_group`.
        top_k: The number of matches for each query. Default: 5, or 1 with `output`.
        duplicates: Whether to find the groups of near-duplicates, in place of answering queries.
        threshold: The lowest cosine that counts. Default: 0.9 for duplicates, and no limit for queries.
        engine: The library that runs the model. `onnxruntime` runs on the CPU, and starts without torch.
        quantization: `int8` makes onnxruntime faster, with nearly the same result.
        columns, sheet, header, delimiter, encoding: How to read the corpus, as in `train`. Default: found in the file.
        input_columns, input_sheet, input_header, input_delimiter, input_encoding: The same for a table of queries.
        dataset_name, dataset_config_name, split: A dataset on the Hub or in a folder to search, and the part of it.
        tokenizer: A tokenizer or its name. Default: the one beside the model.
        device: `cpu`, `cuda` or `mps`. Default: a GPU if there is one.
        revision: The branch, tag or commit of a model on the Hub.

    Returns:
        For each query in turn its matches, each with its `text`, its cosine as `score`, its `index` in the corpus, and
        the `query`. Tables of several columns add the whole `row` and `query_row`. With `duplicates`, the `texts`,
        `indices` and `rows` of each group, the largest group first. With `output`, None is returned.

    Example:
        tercet.search("embedder", "How do I get a new card?", corpus="faq.csv")[0]["row"]["answer"]
    """
    keywords = dict(locals())
    if isinstance(inputs, str) and (output is None or is_one_text(inputs)):
        inputs = [inputs]
    _check_request(inputs, duplicates, threshold)
    require_at_least(1, top_k=top_k)
    if corpus is None and not dataset_name:
        raise TercetError("--corpus is required: the texts to search in.")
    if output is not None:
        check_output_file(output)
    embedder = SentenceEncoder(open_engine(engine, quantization, TO_EMBED, model, tokenizer))
    documents = _read_rows(embedder.sources(corpus, keywords), output)
    if duplicates:
        groups = near_duplicates(embedder, documents.shortened(), threshold or 0.9)
        if output is None:
            return [_described_group(group, documents) for group in groups]
        numbers = {row: number for number, group in enumerate(groups, start=1) for row in group}
        cells = ([numbers.get(row)] for row in range(len(documents.texts)))
        write_table(output, documents.inputs, ["duplicate_group"], lambda *_: cells)
        return None
    queries = _read_queries(embedder, inputs, keywords)
    top_k = top_k or (5 if output is None else 1)
    matches = best_matches(embedder, queries.shortened(), documents.shortened(), top_k, threshold)
    if output is None:
        return list(_described_matches(matches, queries, documents))
    _write_matches(output, matches, queries, documents, repeats_rows=top_k > 1)
    return None


def _check_request(queries: Any, duplicates: bool, threshold: float | None) -> None:
    is_list = isinstance(queries, list | tuple)
    if (bool(queries) if is_list else queries is not None) == duplicates:
        raise TercetError("Give either a query or --duplicates. For a file of queries, give --input.")
    for query in queries if is_list else ():
        if not (query.strip() if isinstance(query, str) else isinstance(query, Mapping | os.PathLike)):
            raise TercetError(f"A query must be a text, not {query!r:.40}.")
    if threshold is not None and not 0 < threshold <= 1:
        raise TercetError(f"--threshold is a cosine, and must be above 0 and at most 1, not {threshold}.")


class _Rows:
    """Holds the rows of the corpus or of the queries, with the columns of all their files side by side."""

    def __init__(self, inputs: Iterable[Inputs], finds_numbers: bool = False) -> None:
        read = [(one, list(one.rows)) for one in inputs]
        self.inputs: list[Inputs] = [one._replace(rows=iter(rows)) for one, rows in read]
        self.texts = [row.texts[0] for _, rows in read for row in rows]
        stored = StoredRows(io.StringIO(), finds_numbers)
        for _ in stored.store(one._replace(rows=iter(rows)) for one, rows in read):
            pass
        self.names = unused_names(stored.names)
        self.cells = [[row.cells.get(column) for column in range(len(self.names))] for row in stored.load()]

    def shortened(self) -> list[str]:
        counts = DataCounts()
        cause = f"texts longer than {_MAX_CHARACTERS:,} characters. To search all of one, divide it into several rows"
        counts.cut[cause] = sum(len(text) > _MAX_CHARACTERS for text in self.texts)
        counts.report()
        return [text[:_MAX_CHARACTERS] for text in self.texts]

    def whole(self, row: int) -> dict[str, Any]:
        """Return a row by the names of its columns, with values that JSON can hold."""
        return json.loads(to_json(dict(zip(self.names, self.cells[row], strict=True))))


def _read_rows(sources: Sequence[Source], output: OutputPath | None) -> _Rows:
    if output is not None:
        check_not_an_input(output, sources)
    rows = _Rows(map(read_inputs, sources), finds_numbers=file_extension(str(output)) in WORKBOOK_TYPES)
    if sources:
        sources[0].counts.report()  # the sources share one count
    return rows


class _QueryNotices(Notices):
    def say(self, subject: str, choice: str) -> None:
        super().say(subject, _TABLE_FLAG.sub(r"--input_\1", choice))


def _read_queries(embedder: SentenceEncoder, inputs: Any, keywords: Mapping[str, Any]) -> _Rows:
    """Read the queries with their own options, and name those options in any advice."""
    if isinstance(inputs, list | tuple) and all(isinstance(query, str) for query in inputs):
        return _Rows([line_inputs(iter(inputs), lambda query: [query])])
    own = {name: keywords[f"input_{name}"] for name in TABLE_OPTIONS} | {"split": keywords["split"]}
    notices = _QueryNotices()
    try:
        sources = [replace(source, notices=notices) for source in embedder.sources(inputs, own)]
        return _read_rows(sources, keywords["output"])
    except TercetError as error:
        raise TercetError(_TABLE_FLAG.sub(r"--input_\1", str(error))) from error


def _described_matches(matches: list[list[Match]], queries: _Rows, documents: _Rows) -> Iterator[dict[str, Any]]:
    for query, found in enumerate(matches):
        for row, score in found:
            match = {"text": documents.texts[row], "score": score, "index": row, "query": queries.texts[query]}
            if len(documents.names) > 1:
                match["row"] = documents.whole(row)
            if len(queries.names) > 1:
                match["query_row"] = queries.whole(query)
            yield match


def _described_group(group: list[int], documents: _Rows) -> dict[str, Any]:
    described = {"texts": [documents.texts[row] for row in group], "indices": group}
    return described | {"rows": list(map(documents.whole, group))} if len(documents.names) > 1 else described


def _write_matches(
    output: OutputPath, matches: list[list[Match]], queries: _Rows, documents: _Rows, repeats_rows: bool
) -> None:
    """Write each query's row beside each of its matches. A query without a match gets empty cells."""
    names = [f"match_{name}" for name in ("score", *documents.names)]
    rows = (
        [[round(score, 4), *documents.cells[row]] for row, score in found] or [[None] * len(names)] for found in matches
    )
    write_table(
        output, queries.inputs, names, lambda *_: rows if repeats_rows else (one for (one,) in rows), repeats_rows
    )
