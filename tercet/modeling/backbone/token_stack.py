"""Defines a stack that reads token ids."""

from torch import Tensor, nn

from ...configuration.base_config import TercetConfig
from ...errors import TercetError
from .stack import Stack


class TokenStack(Stack):
    def __init__(self, config: TercetConfig, depth: int, causal: bool = False) -> None:
        super().__init__(config, depth, causal)
        width = config.for_embeddings().hidden_size
        self.embed_tokens = nn.Embedding(config.vocab_size, width)
        self.embed_scale = width**0.5 if config.scale_embedding else 1.0
        if config.scale_embedding:  # the scaled embeddings start with deviation 1, to match the sinusoids
            self.embed_tokens.init_std = 1 / self.embed_scale  # type: ignore[assignment]

    def embed(self, input_ids: Tensor | None, inputs_embeds: Tensor | None) -> Tensor:
        """Map ids (batch, length) to vectors (batch, length, width). `inputs_embeds` replaces the table lookup."""
        if (input_ids is None) == (inputs_embeds is None):
            raise TercetError("Pass exactly one of the two: token ids, or their embeddings.")
        vectors = self.embed_tokens(input_ids) if inputs_embeds is None else inputs_embeds
        return vectors * self.embed_scale if self.embed_scale != 1 else vectors
