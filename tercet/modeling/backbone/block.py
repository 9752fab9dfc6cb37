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
        update, self_weights = self.self_attn(self.sublayer_input(hidden, self.self_attn_norm), context)
        hidden = self.add_residual(hidden, update, self.self_attn_norm)

        cross_weights = None
        if self.cross_attn is not None:
            update, cross_weights = self.cross_attn(self.sublayer_input(hidden, self.cross_attn_norm), memory, context)
            hidden = self.add_residual(hidden, update, self.cross_attn_norm)

        if context.output_positions is not None:  # the rest of the block treats each position alone
            hidden = select_positions(hidden, context.output_positions)
        update = self.mlp(self.sublayer_input(hidden, self.mlp_norm))
        return self.add_residual(hidden, update, self.mlp_norm), self_weights, cross_weights

    def sublayer_input(self, hidden: Tensor, norm: nn.Module) -> Tensor:
        return norm(hidden) if self.pre_norm else hidden

    def add_residual(self, hidden: Tensor, update: Tensor, norm: nn.Module) -> Tensor:
        hidden = hidden + self.dropout(update)
        return hidden if self.pre_norm else norm(hidden)
