"""Runs the contents of a GGUF file as llama.cpp does, so that a conversion can be checked without llama.cpp.

It knows only the file's keys and tensors, and nothing of the model that they came from.
"""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .architectures import Metadata


class ReferenceModel:
    """Computes in fp32. llama.cpp also rounds the activations, so its results differ slightly."""

    def __init__(self, metadata: Metadata, tensors: Mapping[str, Tensor]) -> None:
        self.metadata = metadata
        self.tensors = tensors
        self.architecture = metadata["general.architecture"]

    def logits(self, ids: Tensor) -> Tensor:
        """Return the logits (batch, length, vocabulary) for the `ids` (batch, length)."""
        hidden = self.tensors["token_embd.weight"][ids]
        if self.architecture == "gpt2":
            hidden = hidden + self.tensors["position_embd.weight"][: ids.shape[1]]
        for block in range(self._setting("block_count")):
            hidden = hidden + self._attention(self._norm(hidden, f"blk.{block}.attn_norm"), block)
            hidden = hidden + self._feed_forward(self._norm(hidden, f"blk.{block}.ffn_norm"), block)
        output = "output" if "output.weight" in self.tensors else "token_embd"
        return self._linear(self._norm(hidden, "output_norm"), output)

    def _setting(self, key: str) -> Any:
        return self.metadata[f"{self.architecture}.{key}"]

    def _linear(self, hidden: Tensor, name: str) -> Tensor:
        return F.linear(hidden, self.tensors[f"{name}.weight"], self.tensors.get(f"{name}.bias"))

    def _norm(self, hidden: Tensor, name: str) -> Tensor:
        weight = self.tensors[f"{name}.weight"]
        if self.architecture == "gpt2":
            epsilon = self._setting("attention.layer_norm_epsilon")
            return F.layer_norm(hidden, weight.shape, weight, self.tensors[f"{name}.bias"], epsilon)
        return F.rms_norm(hidden, weight.shape, weight, self._setting("attention.layer_norm_rms_epsilon"))

    def _attention(self, hidden: Tensor, block: int) -> Tensor:
        name = f"blk.{block}.attn"
        layers = ("qkv",) if self.architecture == "gpt2" else ("q", "k", "v")
        projected = torch.cat([self._linear(hidden, f"{name}_{layer}") for layer in layers], dim=-1)
        heads = projected.unflatten(-1, (-1, self._setting("attention.key_length"))).transpose(1, 2)
        shared = self._setting("attention.head_count_kv")
        query, key, value = heads.split([self._setting("attention.head_count"), shared, shared], dim=1)
        if self.architecture in ("qwen3", "apertus"):
            query, key = self._norm(query, f"{name}_q_norm"), self._norm(key, f"{name}_k_norm")
        if self.architecture != "gpt2":
            query, key = self._rotate(query), self._rotate(key)
        output = F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
        return self._linear(output.transpose(1, 2).flatten(2), f"{name}_output")

    def _rotate(self, heads: Tensor) -> Tensor:
        """Rotate the pairs of `heads` (batch, heads, length, d). The order of the result is the same for all heads."""
        width = self._setting("rope.dimension_count")
        rates = self._setting("rope.freq_base") ** -(torch.arange(0, width, 2) / width)
        if self.architecture in ("llama", "arcee", "apertus"):
            rates = rates / self.tensors.get("rope_freqs.weight", 1.0)
        angles = torch.arange(heads.shape[2])[:, None] * rates
        rotates_neighbours = self.architecture in ("llama", "arcee")
        x, y = (heads[..., 0::2], heads[..., 1::2]) if rotates_neighbours else heads.chunk(2, dim=-1)
        return torch.cat([x * angles.cos() - y * angles.sin(), x * angles.sin() + y * angles.cos()], dim=-1)

    def _feed_forward(self, hidden: Tensor, block: int) -> Tensor:
        up = self._linear(hidden, f"blk.{block}.ffn_up")
        if self.architecture == "gpt2":
            activated = F.gelu(up, approximate="tanh")
        elif self.architecture == "arcee":
            activated = up.relu().square()
        elif self.architecture == "apertus":
            activated = self._xielu(up, block)
        else:
            activated = F.silu(self._linear(hidden, f"blk.{block}.ffn_gate")) * up
        return self._linear(activated, f"blk.{block}.ffn_down")

    def _xielu(self, x: Tensor, block: int) -> Tensor:
        names = ("alpha_p", "alpha_n", "beta", "eps")
        alpha_p, alpha_n, beta, eps = torch.tensor([self.metadata[f"xielu.{name}"][block] for name in names])
        above = F.softplus(alpha_p) * x.square()
        below = (beta + F.softplus(alpha_n)) * (x.minimum(eps).expm1() - x)
        return torch.where(x > 0, above, below) + beta * x
