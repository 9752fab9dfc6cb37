"""Defines the position-wise feed-forward sublayers."""

from torch import Tensor, nn

from ...configuration.base_config import TercetConfig
from .activations import ACTIVATIONS
from .dropout import Dropout


class FeedForward(nn.Module):
    """Computes FFN(x) = act(x·W₁ + b₁)·W₂ + b₂."""

    def __init__(self, config: TercetConfig) -> None:
        super().__init__()
        assert config.intermediate_size is not None
        self.up_proj = nn.Linear(config.hidden_size, config.intermediate_size, bias=config.mlp_bias)
        self.down_proj = nn.Linear(config.intermediate_size, config.hidden_size, bias=config.mlp_bias)
        self.act = ACTIVATIONS[config.hidden_act]()
        self.dropout = Dropout(config.activation_dropout)

    def forward(self, hidden: Tensor) -> Tensor:
        return self.down_proj(self.dropout(self.act(self.up_proj(hidden))))


class GatedFeedForward(FeedForward):
    """Computes FFN(x) = (act(x·W) ⊙ x·V)·W₂ (Shazeer 2020). This is SwiGLU with `silu`, and GEGLU with `gelu`."""

    def __init__(self, config: TercetConfig) -> None:
        super().__init__(config)
        self.gate_proj = nn.Linear(config.hidden_size, self.up_proj.out_features, bias=config.mlp_bias)

    def forward(self, hidden: Tensor) -> Tensor:
        return self.down_proj(self.dropout(self.act(self.gate_proj(hidden)) * self.up_proj(hidden)))


FEED_FORWARDS = {"plain": FeedForward, "gated": GatedFeedForward}
