"""One text as a model reads it: its tokens, what the model makes of it, and its attention on the way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..errors import TercetError

LONGEST_INPUT = 128  # tokens. A page holds two weights for each head and pair of them.
_MOST_BYTES = 4  # of one character

# By kind of attention: the field of a model's output that holds it, and the modules that it comes from.
KINDS = {
    "self": ("attentions", "self_attn"),
    "encoder": ("encoder_attentions", "encoder.*self_attn"),
    "decoder": ("decoder_attentions", "decoder.*self_attn"),
    "cross": ("cross_attentions", "cross_attn"),
}


@dataclass
class Trace:
    text: str
    tokens: list[str]
    inputs: dict[str, Tensor]  # a batch of one
    written: Tensor | None = None  # a translator's output, (1, length)
    output: str = ""
    output_tokens: Sequence[str] = ()

    @classmethod
    def of(
        cls, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, text: str, most: int = LONGEST_INPUT
    ) -> Self:
        """A translator writes greedily, `most` tokens at most, and is then shown what it wrote."""
        if not text.strip():
            raise TercetError("The text to inspect is empty.")
        inputs = dict(tokenizer(text, return_tensors="pt", verbose=False).to(model.device))
        ids, limit = inputs["input_ids"][0].tolist(), min(LONGEST_INPUT, model.config.max_position_embeddings)
        if len(ids) > limit:
            raise TercetError(
                f"The text has {len(ids)} tokens, and a report takes up to {limit}. Choose a shorter one."
            )
        if not model.config.is_encoder_decoder:
            return cls(text, readable(tokenizer, ids), inputs)
        if not model.can_generate():
            raise TercetError(f"A {type(model).__name__} has no output layer, so it writes nothing to inspect.")
        length = min(most, limit, model.generation_config.max_length or limit)
        settings = {"num_beams": 1, "do_sample": False, "max_length": length, "max_new_tokens": None, "min_length": 0}
        whole = model.generate(inputs["input_ids"], attention_mask=inputs.get("attention_mask"), **settings)
        inputs["decoder_input_ids"], written = whole[:, :-1], whole[:, 1:]
        output = tokenizer.decode(written[0], skip_special_tokens=True).strip()
        return cls(text, readable(tokenizer, ids), inputs, written, output, readable(tokenizer, written[0].tolist()))

    def attention(self, model: PreTrainedModel) -> dict[str, np.ndarray]:
        """By kind, (layers, heads, queries, keys)."""
        out = self.run(model, output_attentions=True)
        found = {kind: out.get(field) for kind, (field, _) in KINDS.items()}
        return {kind: torch.cat(layers).float().cpu().numpy() for kind, layers in found.items() if layers}

    def vectors(self, model: PreTrainedModel) -> np.ndarray:
        """Of the input, (layers + 1, tokens, width): the embeddings, and then each layer's output."""
        out = self.run(model, output_hidden_states=True)
        return torch.cat(out.get("hidden_states") or out.encoder_hidden_states).float().cpu().numpy()

    def run(self, model: PreTrainedModel, **options: Any) -> Any:
        return model(**self.inputs, use_cache=False, return_dict=True, **options)


def readable(tokenizer: PreTrainedTokenizerBase, ids: Sequence[int]) -> list[str]:
    """Each token's text. Tokens that are bytes of one character show that character, and which part they are."""
    labels: list[str] = []
    while (start := len(labels)) < len(ids):
        runs = (tokenizer.decode(ids[start : start + count]) for count in range(1, 2 * _MOST_BYTES + 1))
        count, text = next(((count, text) for count, text in enumerate(runs, 1) if "\ufffd" not in text), (1, "\ufffd"))
        labels += [text] if count == 1 else [f"{text}\u2009{part + 1}/{count}" for part in range(count)]
    return labels
