"""Turns texts into vectors."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..architectures.model_command import model_command
from ..architectures.stored_model import StoredModel
from ..data.formats.roles import assign_roles
from ..data.formats.rows import has_columns, is_delimited
from ..data.formats.table import open_table
from ..data.formats.text_roles import text_roles
from ..data.sources.lines import read_lines
from ..data.sources.source import Source
from ..hub.download import ModelArgument, TokenizerArgument, resolve_tokenizer
from ..modeling.backbone.pretrained import TercetPreTrainedModel
from ..modeling.models.bert import TercetBertModel
from ..tasks.embedding.columns import HEADER_NAMES
from ..tasks.embedding.vectors import check_can_embed, embed_ids, tokenize
from ..tasks.registry import columns_of_model
from ..utils.devices import chosen_device
from .inputs import input_sources, without_dropout


@model_command
def embed(
    model: ModelArgument,
    inputs: Any = None,
    *,
    tokenizer: TokenizerArgument = None,
    split: str = "test",
    **options: Any,
) -> np.ndarray:
    """Compute a vector for each text.

    A model for sentence-transformers keeps its pooling and normalization. Any other encoder gives the mean of its
    token vectors.

    Args:
        model: A folder, a Hub name or a loaded model. Any encoder will do, whatever its head.
        inputs: A text, a list of texts or rows, a DataFrame, a dataset, or a path. A single string is a path if such a
            file exists, so pass text that you do not control in a list.
        tokenizer: A tokenizer or its name. Default: the one beside the model.
        split: The split to read of a dataset that has several.
        **options: How to read the inputs, such as `columns`.

    Returns:
        A float32 array (texts, width), with one row for each line or row of the input, also for an empty one.

    Example:
        vectors = tercet.embed("embedder", ["The room was clean.", "A tidy room."])
    """
    embedder = Embedder.load(model, tokenizer)
    return embedder.embed(embedder.read(inputs, split, options))


@dataclass(frozen=True)
class Embedder:
    encoder: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase

    @classmethod
    def load(cls, model: ModelArgument, tokenizer: TokenizerArgument) -> Self:
        """Load the encoder of a model without its head. A loaded model of tercet's is used as it is."""
        if isinstance(model, TercetPreTrainedModel):
            check_can_embed(model.config)
            return cls(model.base_model, resolve_tokenizer(model, tokenizer))
        stored = StoredModel.of(model)
        check_can_embed(stored.config)
        config = copy.copy(stored.config)
        config.classifier_pooling = "cls"  # which needs no pooler: many checkpoints have none
        return cls(stored.build(TercetBertModel, config).to(chosen_device()), resolve_tokenizer(model, tokenizer))

    def read(self, inputs: Any, split: str, options: Mapping[str, Any]) -> list[str]:
        """Return the text of each line or row."""
        sources = input_sources(columns_of_model(self.encoder), inputs, split, options)
        texts = [text for source in sources for text in _read_texts(source)]
        if sources:
            sources[0].counts.report()  # the sources share one count
        return texts

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        config = self.encoder.config
        ids, counts = tokenize(self.tokenizer, config, texts, config.input_length)
        counts.report()
        with without_dropout(self.encoder):
            return embed_ids(self.encoder, ids).numpy()


def _read_texts(source: Source) -> Iterator[str]:
    if not (source.columns or has_columns(source) or is_delimited(source)):
        return (line for _, line in read_lines(source))
    table = open_table(source, HEADER_NAMES, every_row=True)
    column = assign_roles(table, text_roles(table, pair=False)).get("text", "")
    return (row.text(column) if column in row.cells else "" for row in table.rows)
