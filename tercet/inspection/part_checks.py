"""Tries a registered part in small models, for what training would not show at once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..configuration.base_config import choices
from ..configuration.plugins import BUILT_IN
from ..errors import TercetError, check_choice
from ..modeling.backbone.weight_init import build_on_meta, initialize_weights
from ..modeling.models.bert import TercetBertForMaskedLM
from ..modeling.models.gpt import TercetGPTForCausalLM

_SHAPE = {"vocab_size": 50, "hidden_size": 48, "num_attention_heads": 4, "num_hidden_layers": 2}
_TOLERANCE = 1e-4


def check_part(field: str, name: str, causal: bool = True, length: int = 37, **config: Any) -> None:
    """Raises a `TercetError` that names the first check to fail: shapes, padding, causality or the cache.

    With `causal=False` the part is tried in an encoder only. Other keywords are fields of the configs.
    """
    check_choice("kind of part", field, BUILT_IN)
    check_choice(field, name, choices()[field])
    fields = _SHAPE | {"max_position_embeddings": 2 * length, "initializer_range": 0.2} | config | {field: name}
    trials: dict[type[PreTrainedModel], list[Callable[[PreTrainedModel, Tensor], str | None]]] = {
        TercetBertForMaskedLM: [_shapes, _padding],
        TercetGPTForCausalLM: [_shapes, _padding, _causality, _cache] if causal else [],
    }
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        for kind, checks in trials.items():
            for check in checks:
                initialize_weights(model := build_on_meta(kind, kind.config_class(**fields)), seed=0)
                try:
                    fault = check(model.eval(), torch.randint(5, model.config.vocab_size, (3, length)))
                except (RuntimeError, IndexError, TypeError, ValueError) as error:
                    fault = f"{type(error).__name__}: {error}"
                if fault:
                    where = f"{check.__name__[1:]}, in a {model.config.family} model"
                    raise TercetError(f"The {field} {name!r} fails the check of {where}: {fault}")


def _differ(one: Tensor, other: Tensor) -> bool:
    return not torch.allclose(one, other, _TOLERANCE, _TOLERANCE)


def _shapes(model: PreTrainedModel, ids: Tensor) -> str | None:
    """Also that every weight learns, since data parallel would wait for one that does not."""
    for part in (ids[:1, :1], ids):
        model.zero_grad()
        model.train()(part, shift_labels=part, labels=part, loss_only=True).loss.backward()
    unfit = (name for name, one in model.named_parameters() if one.requires_grad and not _is_finite(one.grad))
    return next((f"{name} gets no finite gradient." for name in unfit), None)


def _is_finite(gradient: Tensor | None) -> bool:
    return gradient is not None and bool(gradient.isfinite().all())


def _padding(model: PreTrainedModel, ids: Tensor) -> str | None:
    length, mask = ids.shape[1], torch.ones_like(ids)
    mask[1, length // 2 :] = mask[2, : length // 3] = 0
    together = model(ids, attention_mask=mask).logits
    for row, kind in enumerate(("without padding", "padded on the right", "padded on the left")):
        real = mask[row].bool()
        if _differ(together[row, real], model(ids[row, real][None]).logits[0]):
            return f"a row {kind} differs from itself alone."
    return None


def _causality(model: PreTrainedModel, ids: Tensor) -> str | None:
    whole = model(ids).logits
    for place in range(1, ids.shape[1]):
        changed = torch.cat([ids[:, :place], ids[:, place:] - 1], dim=1)
        if _differ(model(changed).logits[:, :place], whole[:, :place]):
            return f"the tokens from position {place} on change the outputs before them."
    return None


def _cache(model: PreTrainedModel, ids: Tensor) -> str | None:
    start = ids[:, : ids.shape[1] // 2]
    settings = {"max_length": ids.shape[1], "output_logits": True, "return_dict_in_generate": True, "pad_token_id": 0}
    out = model.generate(start, attention_mask=torch.ones_like(start), use_cache=True, **settings)
    if _differ(torch.stack(out.logits, dim=1), model(out.sequences[:, :-1]).logits[:, start.shape[1] - 1 :]):
        return "token by token, the outputs differ from those of the whole text. The queries are the last of the keys."
    return None
