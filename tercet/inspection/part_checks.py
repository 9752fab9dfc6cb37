"""Tests a registered part in small models, to find faults that training would hide for a long time."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..configuration.base_config import choices
from ..configuration.parts import BUILT_IN
from ..errors import TercetError, check_choice
from ..modeling.backbone.weight_init import build_on_meta, initialize_weights
from ..modeling.models.bert_pretraining import TercetBertForMaskedLM
from ..modeling.models.gpt import TercetGPTForCausalLM

_SHAPE = {"vocab_size": 50, "hidden_size": 48, "num_attention_heads": 4, "num_hidden_layers": 2}
_TOLERANCE = 1e-4


def check_part(field: str, name: str, causal: bool = True, length: int = 37, **config: Any) -> None:
    """Test a part in a small encoder and decoder: its shapes and gradients, padding, causality and the cache.

    Args:
        field: The config field that names the part, as in `register_part`.
        name: The name of the part.
        causal: Whether to test the part in a decoder too.
        length: The number of tokens in the test inputs.
        **config: More config fields for the test models.

    Raises:
        TercetError: If a check fails. The message names the first such check.

    Example:
        >>> tercet.check_part("attention_pattern", "window", sliding_window=8)
    """
    check_choice("kind of part", field, BUILT_IN)
    check_choice(field, name, choices()[field])
    fields = _SHAPE | {"max_position_embeddings": 2 * length, "initializer_range": 0.2} | config | {field: name}
    trials: list[tuple[type[PreTrainedModel], str]] = [
        (TercetBertForMaskedLM, check) for check in ("shapes", "padding")
    ]
    if causal:
        trials += [(TercetGPTForCausalLM, check) for check in _CHECKS]
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        for model_class, check in trials:
            model = build_on_meta(model_class, model_class.config_class(**fields))
            initialize_weights(model, seed=0)
            try:
                fault = _CHECKS[check](model.eval(), torch.randint(5, model.config.vocab_size, (3, length)))
            except (RuntimeError, IndexError, TypeError, ValueError) as error:
                fault = f"{type(error).__name__}: {error}"
            if fault:
                family = model.config.family
                raise TercetError(f"The {field} {name!r} fails the check of {check}, in a {family} model: {fault}")


def _differ(one: Tensor, other: Tensor) -> bool:
    return not torch.allclose(one, other, _TOLERANCE, _TOLERANCE)


def _check_shapes(model: PreTrainedModel, ids: Tensor) -> str | None:
    """Train on one token and on a batch. Every weight must get a gradient, or data-parallel training would hang."""
    for batch in (ids[:1, :1], ids):
        model.zero_grad()
        model.train()(batch, shift_labels=batch, labels=batch, loss_only=True).loss.backward()
    for name, weight in model.named_parameters():
        if weight.requires_grad and (weight.grad is None or not weight.grad.isfinite().all()):
            return f"{name} gets no finite gradient."
    return None


def _check_padding(model: PreTrainedModel, ids: Tensor) -> str | None:
    length = ids.shape[1]
    mask = torch.ones_like(ids)
    mask[1, length // 2 :] = mask[2, : length // 3] = 0
    together = model(ids, attention_mask=mask).logits
    for row, kind in enumerate(("without padding", "padded on the right", "padded on the left")):
        real = mask[row].bool()
        if _differ(together[row, real], model(ids[row, real][None]).logits[0]):
            return f"a row {kind} gives other outputs in a batch than alone."
    return None


def _check_causality(model: PreTrainedModel, ids: Tensor) -> str | None:
    whole = model(ids).logits
    for position in range(1, ids.shape[1]):
        changed = torch.cat([ids[:, :position], ids[:, position:] - 1], dim=1)
        if _differ(model(changed).logits[:, :position], whole[:, :position]):
            return f"the tokens from position {position} on change the outputs before them."
    return None


def _check_cache(model: PreTrainedModel, ids: Tensor) -> str | None:
    start = ids[:, : ids.shape[1] // 2]
    settings = {"max_length": ids.shape[1], "output_logits": True, "return_dict_in_generate": True, "pad_token_id": 0}
    out = model.generate(start, attention_mask=torch.ones_like(start), use_cache=True, **settings)
    if _differ(torch.stack(out.logits, dim=1), model(out.sequences[:, :-1]).logits[:, start.shape[1] - 1 :]):
        return "the outputs differ with a cache and without one. With a cache, the queries belong to the last keys."
    return None


# Each check returns a description of the fault, or None.
_CHECKS: dict[str, Callable[[PreTrainedModel, Tensor], str | None]] = {
    "shapes": _check_shapes,
    "padding": _check_padding,
    "causality": _check_causality,
    "cache": _check_cache,
}
