"""Turns texts into vectors with any encoder, as sentence-transformers does, with the model's prompts and pooling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from ...data.batching.ragged import Ragged, TokenTable, encode_texts
from ...data.sources.source import DataCounts
from ...errors import TercetError
from ...tokenization.long_texts import without_unread_middle
from ...tokenization.templates import Template, overlapping_windows
from ...utils.logging import progress_bar
from ..prediction import Engine

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# sentence-transformers has a method for each: `encode_query`, `encode_document` and `encode`.
Use = Literal["query", "document", "any"]

_SENTENCE_VECTORS = f"{__package__}.pooling:sentence_vectors"


@dataclass(frozen=True)
class Prompt:
    text: str
    before: int  # the number of tokens before a text's own: the opening special tokens and the prompt
    after: int  # the number of closing special tokens
    unpooled: int  # the number of first tokens that the pooling leaves out

    @classmethod
    def of(cls, tokenizer: "PreTrainedTokenizerBase", config: Any, use: Use, max_length: int) -> Self:
        name = config.sentence_default_prompt if use == "any" else use
        text = (config.sentence_prompts or {}).get(name, "")
        if config.sentence_lowercase:
            text = text.lower()
        opening, closing = map(len, Template.of(tokenizer, texts=1).special_ids)
        if not text:
            return cls("", opening, closing, 0)
        before = len(encode_texts(tokenizer, [text])[0]) - closing
        if before + closing >= max_length:
            raise TercetError(f"The model's prompt {text!r} fills all {max_length} tokens. Raise --max_seq_length.")
        return cls(text, before, closing, 0 if config.sentence_pools_prompt else before)


def check_can_embed(config: Any) -> None:
    """Refuse a model that is no encoder, or whose vectors would differ from those of sentence-transformers."""
    if config.family != "bert":
        raise TercetError(f"Embedding needs a bert model, not a {config.family} model.")
    if config.sentence_unsupported and not config.sentence_pooling:
        raise TercetError(
            f"This sentence-transformers model has {config.sentence_unsupported}, which tercet cannot reproduce. "
            "Run it with sentence-transformers, or train its encoder alone: "
            "tercet train embed --config_overrides sentence_pooling=mean"
        )


def tokenize(
    tokenizer: "PreTrainedTokenizerBase", config: Any, texts: Sequence[str], max_length: int
) -> tuple[Ragged, DataCounts]:
    """Tokenize each text on its own. A text that is too long loses its end, and is counted."""
    texts = [without_unread_middle(tokenizer, text, max_length) for text in texts]
    texts = [text.lower() for text in texts] if config.sentence_lowercase else texts
    ids = encode_texts(tokenizer, texts, truncation=True, max_length=max_length)
    full = [texts[row] for row in np.flatnonzero(ids.lengths == max_length).tolist()]
    counts = DataCounts()
    if cut := int((encode_texts(tokenizer, full, verbose=False).lengths > max_length).sum()):
        counts.cut[f"texts longer than {max_length} tokens (--max_seq_length)"] += cut
    return ids, counts


def tokenize_in_windows(
    tokenizer: "PreTrainedTokenizerBase", config: Any, texts: Sequence[str], prompt: Prompt
) -> tuple[Ragged, np.ndarray]:
    """Cover each text with overlapping windows of the model's length. Each window has the prompt and special tokens.

    Returns the ids of all windows, and the row of each text's first window.
    """
    texts = [text.lower() for text in texts] if config.sentence_lowercase else texts
    whole = encode_texts(tokenizer, [prompt.text + text for text in texts])
    room = config.input_length - prompt.before - prompt.after
    windows: list[np.ndarray] = []
    firsts = []
    for row in range(len(whole)):
        firsts.append(len(windows))
        ids = whole[row]
        if len(ids) <= config.input_length:
            windows.append(ids)
            continue
        opening, body, closing = np.split(ids, [prompt.before, len(ids) - prompt.after])
        spans = overlapping_windows(len(body), room)
        # The last window is filled up from the left, since a few tokens alone would give a vector of little meaning.
        windows += [np.concatenate([opening, body[end - room : end], closing]) for _, end in spans]
    return Ragged.from_rows(windows), np.array(firsts, np.int64)


def embed_ids(engine: Engine, texts: Ragged, unpooled: np.ndarray | int = 0) -> np.ndarray:
    """Return the vectors of tokenized texts, (texts, width), in their order.

    `unpooled` is the number of first tokens that the pooling leaves out, for each text or for all.
    """
    table: TokenTable = {"input_ids": texts, "unpooled": np.full(len(texts), unpooled, np.int64)}
    vectors = np.empty((len(texts), engine.config.hidden_size), np.float32)
    with progress_bar(desc="Embedding", total=len(texts), leave=False, delay=5, terminal_only=True) as bar:
        for rows, (found,) in engine.run(_SENTENCE_VECTORS, table):
            vectors[rows] = found
            bar.update(len(rows))
    return vectors
