"""Finds the prompt that an embedding model expects before a text, such as "query: " before a question."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from transformers import PreTrainedTokenizerBase

from ...data.batching.ragged import encode_texts
from ...errors import TercetError
from ...tokenization.templates import Template

# sentence-transformers has a method for each: `encode_query`, `encode_document` and `encode`.
Use = Literal["query", "document", "any"]


@dataclass(frozen=True)
class Prompt:
    text: str
    before: int  # the number of tokens before a text's own: the opening special tokens and the prompt
    after: int  # the number of closing special tokens
    unpooled: int  # the number of first tokens that the pooling leaves out

    @classmethod
    def of(cls, tokenizer: PreTrainedTokenizerBase, config: Any, use: Use, max_length: int) -> Self:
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
