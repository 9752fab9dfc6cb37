"""Defines the Transformer block that every family uses."""

from torch import Tensor, nn
from transformers.modeling_layers import GradientCheckpointingLayer

from ...configuration.base_config import TercetConfig
from ..attention.visibility import AttentionContext, select_positions
from ..layers.dropout import Dropout
from ..layers.norms import make_norm


class Block(GradientCheckpointingLayer):
    """Adds residuals and norms around the sublayers that it is given.

    Post-norm: x ← Norm(x + Dropout(Sublayer(x))).  Pre-norm: x ← x + Dropout(Sublayer(Norm(x))).
    In training, a kernel may replace `add_and_norm`, if it computes the same.
    """

    def __init__(
        self,
        config: TercetConfig,
        self_attn: nn.Module,
        mlp: nn.Module,
        cross_attn: nn.Module | None = None,
        input_is_normed: bool = False,
    ) -> None:
        super().__init__()
        self.pre_norm = config.norm_placement == "pre"
        self.self_attn = self_attn
        self.self_attn_norm = nn.Identity() if self.pre_norm and input_is_normed else make_norm(config)
        self.cross_attn = cross_attn
        if cross_attn is not None:
            self.cross_attn_norm = make_norm(config)
        self.mlp = mlp
        self.mlp_norm = make_norm(config)
        self.dropout = Dropout(config.dropout)

    def forward(
        self, hidden: Tensor, memory: Tensor | None, context: AttentionContext
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """Transform `hidden` (batch, length, width). Also returns the self- and cross attention weights."""
        cross_norms = [] if self.cross_attn is None else [self.cross_attn_norm]
        own_norms = [self.self_attn_norm, *cross_norms, self.mlp_norm]
        # A pre-norm runs with the addition before its sublayer, and a post-norm with the addition after it.
        norms = iter([*own_norms, None] if self.pre_norm else [None, *own_norms])

        hidden, normed = self.add_and_norm(hidden, None, next(norms))
        update, self_weights = self.self_attn(normed, context)
        hidden, normed = self.add_and_norm(hidden, update, next(norms))

        cross_weights = None
        if self.cross_attn is not None:
            update, cross_weights = self.cross_attn(normed, context.of_memory, memory)
            hidden, normed = self.add_and_norm(hidden, update, next(norms))

        if (positions := context.output_positions) is not None:  # the rest of the block treats each position alone
            hidden, normed = select_positions(hidden, positions), select_positions(normed, positions)
        update = self.mlp(normed)
        hidden, _ = self.add_and_norm(hidden, update, next(norms))
        return hidden, self_weights, cross_weights

    def add_and_norm(self, hidden: Tensor, update: Tensor | None, norm: nn.Module | None) -> tuple[Tensor, Tensor]:
        """Add a sublayer's output to the residual stream. Returns the stream, and the next sublayer's input."""
        if update is not None:
            hidden = hidden + self.dropout(update)
        normed = hidden if norm is None else norm(hidden)
        return hidden if self.pre_norm else normed, normed
