"""Lends a model's operations the kernels of its device while it trains. Its weights and classes stay as they are."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import MethodType
from typing import Any, NamedTuple

import torch
from torch import nn

from ..modeling.attention.multi_head import MultiHeadAttention
from ..modeling.backbone.block import Block
from ..modeling.layers.feed_forward import FeedForward
from ..modeling.losses import linear_cross_entropy
from .activation import activate
from .attention import attend
from .cross_entropy import fused_score_chunk
from .library import load_library
from .projection import project
from .residual_norm import add_and_norm
from .varlen_attention import attend_packed, has_packed_attention


class Kernel(NamedTuple):
    """Names an operation, which is a method of `layer`, and holds its faster form."""

    layer: type[nn.Module]
    operation: str
    fused: Callable[..., Any]

    def plain(self, module: nn.Module, *arguments: Any, **keywords: Any) -> Any:
        if self.layer is nn.Linear:  # the output layer is torch's class, so its operation is a function
            return linear_cross_entropy.score_chunk(*arguments, **keywords)
        return getattr(type(module), self.operation)(module, *arguments, **keywords)

    def run(self, module: nn.Module, *arguments: Any, **keywords: Any) -> Any:
        """Run the kernel if it covers this call, and else the plain operation. In evaluation only the loss is fused."""
        is_used = module.training or self.layer is nn.Linear
        result = self.fused(module, *arguments, **keywords) if is_used else None
        return self.plain(module, *arguments, **keywords) if result is None else result


_KERNELS = {
    "cpu": (
        Kernel(Block, "add_and_norm", add_and_norm),
        Kernel(MultiHeadAttention, "project", project),
        Kernel(MultiHeadAttention, "attend", attend),
        Kernel(FeedForward, "project", project),
        Kernel(FeedForward, "activate", activate),
        Kernel(nn.Linear, "score_chunk", fused_score_chunk),
    ),
    "cuda": (Kernel(MultiHeadAttention, "attend_heads", attend_packed),),
}


def has_kernels(device: torch.device) -> bool:
    if device.type == "cpu":
        return load_library() is not None
    return device.type == "cuda" and has_packed_attention(device)


@contextmanager
def fused_operations(
    model: nn.Module, device_type: str = "cpu", run: Callable[..., Any] = Kernel.run
) -> Iterator[None]:
    """Call `run(kernel, module, …)` for each operation that has a kernel. On a GPU, padding must be on the right."""
    with ExitStack() as loans:
        for kernel in _KERNELS[device_type]:
            function = _for_kernel(run, kernel)
            for name, module in model.named_modules():
                has_operation = (
                    name.endswith("lm_head") if kernel.layer is nn.Linear else isinstance(module, kernel.layer)
                )
                if has_operation and kernel.operation not in vars(module):  # the module may have a form of its own
                    loans.enter_context(lent(module, kernel.operation, MethodType(function, module)))
        yield


def _for_kernel(run: Callable[..., Any], kernel: Kernel) -> Callable[..., Any]:
    """Bind `run` to a kernel. All blocks share the result, so that one compilation serves them all."""
    return lambda *arguments, **keywords: run(kernel, *arguments, **keywords)


@contextmanager
def lent(module: nn.Module, name: str, value: Any) -> Iterator[None]:
    """Give one module an attribute for a while. A function that is lent hides the method of that name."""
    attributes = vars(module)
    before = {name: attributes[name]} if name in attributes else {}
    attributes[name] = value
    try:
        yield
    finally:
        del attributes[name]
        attributes.update(before)
