"""Turns texts into vectors."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..architectures.model_command import model_command
from ..data.batching.ragged import Ragged
from ..data.readers.inputs import Inputs, line_inputs, table_inputs, texts_in
from ..data.sources.lines import read_lines
from ..data.sources.source import DataCounts, Source
from ..data.tables.roles import assign_roles, text_roles
from ..data.tables.table import has_columns, is_delimited, open_table
from ..options.keywords import Names
from ..tasks.embedding.reader import HEADER_NAMES
from ..tasks.embedding.vectors import Prompt, Use, embed_ids, tokenize, tokenize_in_windows
from ..tasks.prediction import Engine
from ..tasks.registry import columns_of_model
from ..tokenization.readability import UNREADABLE, Readability
from .engines import TO_EMBED, EngineName, open_engine
from .inputs import input_sources

if TYPE_CHECKING:
    from ..hub.download import ModelArgument, TokenizerArgument


@model_command
def embed(
    model: "ModelArgument",
    inputs: Any = None,
    *,
    engine: EngineName = "torch",
    quantization: Literal["int8"] | None = None,
    columns: Names | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    dataset_name: str | None = None,
    dataset_config_name: str | None = None,
    split: str = "test",
    tokenizer: "TokenizerArgument" = None,
    device: str | None = None,
    revision: str | None = None,
) -> np.ndarray:
    """Compute a vector for each text.

    A model for sentence-transformers keeps its pooling, its normalization and its default prompt. Any other encoder
    gives the mean of its token vectors.

    Args:
        model: A folder, a Hub name or a loaded model. Any encoder will do, whatever its head.
        inputs: A text, a list of texts or rows, a DataFrame, a dataset, or a path. A single string is a path if such a
            file exists, so pass text that you do not control in a list.
        engine: The library that runs the model. `onnxruntime` runs on the CPU, and starts without torch.
        quantization: `int8` makes onnxruntime faster, with nearly the same result.
        columns, sheet, header, delimiter, encoding: How to read a file, as in `train`. Default: found in the file.
        dataset_name, dataset_config_name, split: A dataset on the Hub or in a folder to read, and the part of it.
        tokenizer: A tokenizer or its name. Default: the one beside the model.
        device: `cpu`, `cuda` or `mps`. Default: a GPU if there is one.
        revision: The branch, tag or commit of a model on the Hub.

    Returns:
        A float32 array (texts, width), with one row for each line or row of the input, also for an empty one.
        The row of a text that the model's vocabulary cannot read is all NaN.

    Example:
        vectors = tercet.embed("embedder", ["The room was clean.", "A tidy room."])
    """
    keywords = dict(locals())
    embedder = SentenceEncoder(open_engine(engine, quantization, TO_EMBED, model, tokenizer))
    sources = embedder.sources(inputs, keywords)
    texts = [row.texts[0] for source in sources for row in read_inputs(source).rows]
    if sources:
        sources[0].counts.report()  # the sources share one count
    rows = embedder.readable_rows(texts)
    vectors = np.full((len(texts), embedder.engine.config.hidden_size), np.nan, np.float32)
    vectors[rows] = embedder.embed([texts[row] for row in rows])
    return vectors


@dataclass(frozen=True)
class SentenceEncoder:
    """Gives one vector for each text or window."""

    engine: Engine

    def sources(self, inputs: Any, keywords: Mapping[str, Any]) -> list[Source]:
        return input_sources(inputs, columns_of_model(self.engine), keywords)

    def readable_rows(self, texts: Sequence[str]) -> list[int]:
        """Return the positions of the texts that the vocabulary can read. If it cannot read most of them, stop."""
        readability = self._readability
        readability.rows, readability.unreadable, readability.example = 0, 0, ""
        verdicts = readability.judge([[text] for text in texts])
        readability.require_most()
        DataCounts(skipped=Counter({UNREADABLE: readability.unreadable})).report()
        return [row for row, is_readable in enumerate(verdicts) if is_readable]

    @cached_property
    def _readability(self) -> Readability:
        """One judge serves all inputs, since it takes a second to look through a large vocabulary."""
        return Readability(self.engine.tokenizer, "embedder", self.engine.config.sentence_lowercase)

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Return the vectors that `encode` of sentence-transformers gives. A text that is too long loses its end."""
        config, tokenizer = self.engine.config, self.engine.tokenizer
        prompt = Prompt.of(tokenizer, config, "any", config.input_length)
        ids, counts = tokenize(tokenizer, config, [prompt.text + text for text in texts], config.input_length)
        counts.report()
        return embed_ids(self.engine, ids, prompt.unpooled)

    def windows(self, texts: Sequence[str], use: Use) -> tuple[Ragged, np.ndarray, int]:
        """Return the ids of all windows, the row of each text's first one, and how many tokens pooling leaves out."""
        config = self.engine.config
        prompt = Prompt.of(self.engine.tokenizer, config, use, config.input_length)
        return *tokenize_in_windows(self.engine.tokenizer, config, texts, prompt), prompt.unpooled


def read_inputs(source: Source) -> Inputs:
    """Return every line or row with its one text."""
    if not (source.columns or has_columns(source) or is_delimited(source)):
        return line_inputs((line for _, line in read_lines(source)), lambda line: [line])
    table = open_table(source, HEADER_NAMES, every_row=True)
    if len(table.columns) == 1 and not source.columns:
        column = table.columns[0].name  # whatever it holds: a model number is a text too
    else:
        column = assign_roles(table, text_roles(table, pair=False)).get("text", "")
    return table_inputs(table, lambda row: texts_in(row, [column]))
