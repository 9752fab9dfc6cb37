"""Compares each kernel with its plain operation during a run's first batch, so that no edit is silently ignored.

Both forms get the same inputs and the same dropout masks. Their outputs, their gradients and the random numbers that
they use up must agree. The comparison leaves the random generator and the weights' gradients as they were.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..modeling.attention.multi_head import MultiHeadAttention
from ..modeling.attention.visibility import AttentionContext
from ..modeling.layers.dropout import Dropout
from .apply import Kernel, fused_operations, lent
from .residual_norm import residual_norm

_ROWS = 4
_SHORT_LENGTH = 48  # so short that windowed attention is dense, and lays its dropout mask out as the kernel does
_NOISE = 4.0
_TOLERANCES = {torch.float32: 2e-4, torch.float16: 4e-3}  # as a share of a tensor's norm
_SMALL = 0.02  # smaller values get the tolerance of this size, since they may be the rounding error of a zero


@contextmanager
def compared_operations(model: nn.Module, device_type: str = "cpu") -> Iterator[set[str]]:
    """Use the kernels as `fused_operations` does, each after a comparison. Gives the names of those that differ."""
    differing: set[str] = set()
    verdicts: dict[tuple[Any, ...], bool] = {}
    dtype = torch.float32 if device_type == "cpu" else torch.float16  # FlashAttention has no fp32

    def run(kernel: Kernel, module: nn.Module, *arguments: Any, **keywords: Any) -> Any:
        place = kernel, module, *(one if isinstance(one, nn.Module) else type(one) for one in arguments), *keywords
        if place not in verdicts:
            verdicts[place] = not differing and _agrees(kernel, module, arguments, keywords, dtype)
            if not (verdicts[place] or differing):
                differing.add(kernel.operation)
        return (kernel.run if verdicts[place] else kernel.plain)(module, *arguments, **keywords)

    with fused_operations(model, device_type, run):
        yield differing


def is_close(one: Tensor, other: Tensor, tolerance: float = _TOLERANCES[torch.float32]) -> bool:
    """Return whether two tensors differ only by rounding."""
    allowed = tolerance * (other.float().norm() + _SMALL * other.numel() ** 0.5)
    return one.shape == other.shape and bool((one.float() - other.float()).norm() <= allowed)


def _agrees(
    kernel: Kernel, module: nn.Module, arguments: Sequence[Any], keywords: dict[str, Any], dtype: torch.dtype
) -> bool:
    """Compare on the first rows of the real inputs, and then on short rows with strong noise.

    A new model's values are small or zero, and the noise shows edits that act only on larger ones, such as a cap.
    """
    # Attention gets several whole rows. The other operations treat each token alone, so a few tokens serve.
    is_attention = isinstance(module, MultiHeadAttention) and kernel.operation != "project"
    rows, real_length = (_ROWS, None) if is_attention else (1, _SHORT_LENGTH)

    def agrees_on(length: int | None, noise: float) -> bool:
        sample = [_sample(one, rows, length, noise, dtype, seed) for seed, one in enumerate(arguments)]
        if not (found := _results(kernel.fused, module, sample, keywords)):
            return True
        with _KernelAttentionMasks():
            expected = _results(kernel.plain, module, sample, keywords)
        return len(found) == len(expected) and all(
            one is other if one is None or other is None else is_close(one, other, _TOLERANCES[dtype])
            for one, other in zip(found, expected, strict=True)
        )

    dropout = getattr(module, "dropout", None)
    same_masks = lent(dropout, "draw", partial(_draw_like_kernels, dropout)) if isinstance(dropout, Dropout) else None
    # On long rows attention runs without dropout, whose mask grows with the square of the length.
    no_mask = lent(module, "dropout", 0.0) if isinstance(dropout, float) else nullcontext()
    # Gradient checkpointing must not count the tensors that the comparison saves.
    own_graph = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda tensor: tensor)
    no_autocast = torch.autocast(next(module.parameters()).device.type, enabled=False)
    # After an edit of the operation's arguments or shapes, either form may raise. That is a difference too.
    with suppress(Exception), torch.enable_grad(), no_autocast, own_graph, same_masks or nullcontext():
        with no_mask:
            agrees_on_real_rows = agrees_on(real_length, 0.0)
        return agrees_on_real_rows and agrees_on(_SHORT_LENGTH, _NOISE)
    return False


def _sample(argument: Any, rows: int, length: int | None, noise: float, dtype: torch.dtype, seed: int) -> Any:
    """Cut an operation's argument to `rows` rows of `length` tokens. Vectors also get noise."""

    def cut(values: Any) -> Any:
        return None if values is None else values[:rows, :length]

    if isinstance(argument, AttentionContext):
        seen = argument.visibility
        masks = {name: cut(getattr(seen, name)) for name in ("padding", "is_global", "text_numbers")}
        rotation = argument.rotation and (cut(argument.rotation[0]), cut(argument.rotation[1]))
        return replace(argument, visibility=replace(seen, **masks), rotation=rotation)
    if not isinstance(argument, Tensor):
        return argument
    if argument.ndim == 4:  # (batch, heads, length, d)
        values = argument[:rows, :, :length]
    else:  # (batch, length, width), or one row for each token
        values = cut(argument) if argument.ndim == 3 else argument[:_SHORT_LENGTH]
    if not values.is_floating_point():
        return values
    values = values.detach().nan_to_num(0, 0, 0)
    return (values + noise * _noise(values, seed)).to(dtype)


def _noise(like: Tensor, seed: int) -> Tensor:
    return torch.randn(like.shape, generator=torch.Generator().manual_seed(seed)).to(like.device)


def _results(
    function: Callable[..., Any], module: nn.Module, arguments: Sequence[Any], keywords: dict[str, Any]
) -> list[Tensor | None]:
    """Return a call's outputs, the next random numbers, and all gradients. Returns nothing if a kernel declines."""
    computes_own_gradient = isinstance(module, nn.Linear)  # the loss, which writes it over its input
    inputs = {
        place: one.detach().requires_grad_(not computes_own_gradient)
        for place, one in enumerate(arguments)
        if isinstance(one, Tensor) and one.is_floating_point()
    }
    copies = [inputs[place].clone() if place in inputs else one for place, one in enumerate(arguments)]
    with torch.random.fork_rng([]):
        result = function(module, *copies, **keywords)
        next_draws = torch.rand(4)
    if result is None:
        return []
    outputs = [one for one in (result if isinstance(result, tuple | list) else [result]) if one is not None]
    context = arguments[-1]
    if isinstance(context, AttentionContext) and context.visibility.padding is not None and not module.is_cross:
        is_real = context.visibility.padding[..., None]  # the outputs of padding mean nothing
        outputs[0] = outputs[0] * (is_real if outputs[0].ndim == 3 else is_real[:, None])
    if computes_own_gradient:
        return [*outputs, next_draws]
    directions = [_noise(output, seed).to(output.dtype) for seed, output in enumerate(outputs, start=100)]
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    gradients = torch.autograd.grad(outputs, [*inputs.values(), *weights], directions, allow_unused=True)
    return [*outputs, next_draws, *gradients]


def _kernel_mask(shape: Sequence[int], probability: float) -> Tensor:
    """Draw the factors by which a kernel's dropout multiplies a tensor of this shape."""
    return residual_norm(torch.zeros(shape), torch.ones(shape), probability, None, torch.float32)[0]


def _draw_like_kernels(dropout: Dropout, shape: torch.Size) -> Tensor:
    """Return numbers with which `Dropout` drops the elements that a kernel would."""
    limits = torch.iinfo(torch.int16)
    return torch.where(_kernel_mask(shape, dropout.p) > 0, limits.max, limits.min)


class _KernelAttentionMasks(TorchFunctionMode):
    """Makes torch's attention drop the weights that the kernel would."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is F.scaled_dot_product_attention:
            return self._attend(*args, **kwargs or {})
        return function(*args, **kwargs or {})

    @staticmethod
    def _attend(
        query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, dropout_p: float = 0.0, **more: Any
    ) -> Tensor:
        if not dropout_p:
            return F.scaled_dot_product_attention(query, key, value, attn_mask, **more)
        identity = torch.eye(key.shape[2]).expand(*key.shape[:3], -1)
        weights = F.scaled_dot_product_attention(query, key, identity, attn_mask, **more)
        return (weights * _kernel_mask(weights.mT.shape, dropout_p).mT) @ value
