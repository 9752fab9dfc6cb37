"""Runs a model on one text, and returns the tokens, the output, the attention weights and the vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..errors import TercetError

REPLAY = "replay.jsonl"
LONGEST_INPUT = 128  # in tokens; the page stores two weights for each head and each pair of tokens
BYTE_MARK = "\u2009"  # a thin space, between a character and the number of its byte in a token's label
_MAX_CHARACTER_BYTES = 4

# For each kind of attention: its field in a model's output, and a pattern for the names of its modules.
ATTENTION_KINDS = {
    "self": ("attentions", "self_attn"),
    "encoder": ("encoder_attentions", "encoder.*self_attn"),
    "decoder": ("decoder_attentions", "decoder.*self_attn"),
    "cross": ("cross_attentions", "cross_attn"),
}


@dataclass
class Trace:
    """Holds one text as a model's input and, for a translator, the model's output."""

    text: str
    tokens: list[str]
    inputs: dict[str, Tensor]  # a batch of one
    output_ids: Tensor | None = None  # a translator's output, (1, length)
    output: str = ""
    output_tokens: Sequence[str] = ()

    @classmethod
    def of(
        cls, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, text: str, max_length: int = LONGEST_INPUT
    ) -> Self:
        """Tokenize `text`. A translator also generates up to `max_length` tokens greedily, as its decoder input."""
        if not text.strip():
            raise TercetError("The text to inspect is empty.")
        inputs = dict(tokenizer(text, return_tensors="pt", verbose=False).to(model.device))
        ids = inputs["input_ids"][0].tolist()
        limit = min(LONGEST_INPUT, model.config.max_position_embeddings)
        if len(ids) > limit:
            raise TercetError(
                f"The text has {len(ids)} tokens, and a report takes up to {limit}. Choose a shorter one."
            )
        if not model.config.is_encoder_decoder:
            return cls(text, token_labels(tokenizer, ids), inputs)
        if not model.can_generate():
            raise TercetError(f"A {type(model).__name__} has no output layer, so it has no output to inspect.")
        length = min(max_length, limit, model.generation_config.max_length or limit)
        settings = {"num_beams": 1, "do_sample": False, "max_length": length, "max_new_tokens": None, "min_length": 0}
        generated = model.generate(inputs["input_ids"], attention_mask=inputs.get("attention_mask"), **settings)
        inputs["decoder_input_ids"] = generated[:, :-1]
        output_ids = generated[:, 1:]
        output = tokenizer.decode(output_ids[0], skip_special_tokens=True).strip()
        output_tokens = token_labels(tokenizer, output_ids[0].tolist())
        return cls(text, token_labels(tokenizer, ids), inputs, output_ids, output, output_tokens)

    def attention(self, model: PreTrainedModel) -> dict[str, np.ndarray]:
        """Return the weights (layers, heads, queries, keys) for each kind of attention that the model has."""
        out = self.run(model, output_attentions=True)
        found = {kind: out.get(field) for kind, (field, _) in ATTENTION_KINDS.items()}
        return {kind: torch.cat(layers).float().cpu().numpy() for kind, layers in found.items() if layers}

    def vectors(self, model: PreTrainedModel) -> np.ndarray:
        """Return the input's vectors (layers + 1, tokens, width): the embeddings, and then each layer's output."""
        out = self.run(model, output_hidden_states=True)
        return torch.cat(out.get("hidden_states") or out.encoder_hidden_states).float().cpu().numpy()

    def run(self, model: PreTrainedModel, **options: Any) -> Any:
        return model(**self.inputs, use_cache=False, return_dict=True, **options)


def token_labels(tokenizer: PreTrainedTokenizerBase, ids: Sequence[int]) -> list[str]:
    """Return a label for each token. Tokens that are bytes of one character get labels such as `果 1/3`."""
    labels: list[str] = []
    while (start := len(labels)) < len(ids):
        for count in range(1, 2 * _MAX_CHARACTER_BYTES + 1):
            text = tokenizer.decode(ids[start : start + count])
            if "\ufffd" not in text:  # these tokens decode to whole characters
                labels += [text] if count == 1 else [f"{text}{BYTE_MARK}{byte + 1}/{count}" for byte in range(count)]
                break
        else:
            labels.append("\ufffd")
    return labels
