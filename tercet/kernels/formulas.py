"""Makes training follow an edit of the two formulas that it usually computes in a faster way, even without kernels.

Those are `reference_attention`, for which torch's fused attention runs, and `cross_entropy`, which `score_chunk`
computes in place for an output layer.
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import PreTrainedModel

from ..modeling.attention import attention_functions
from ..modeling.attention.visibility import Visibility
from ..modeling.losses import loss_terms
from ..utils.logging import logger
from .comparison import is_close


def follow_edited_formulas(model: PreTrainedModel) -> None:
    """Make `model` run each formula as it is written, if the formula no longer gives what torch's function gives."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        if model.config._attn_implementation == "sdpa" and _is_attention_edited():
            model.config._attn_implementation = "eager"
            logger.warning(
                "reference_attention differs from torch's attention, so this run trains with reference_attention. "
                'To use it in the saved model too, load that with attn_implementation="eager".'
            )
        if (head := model.get_output_embeddings()) is not None and _is_cross_entropy_edited():
            vars(head)["score_chunk"] = _score_with_formula
            logger.warning("cross_entropy differs from torch's, so the output layer runs it as written, more slowly.")


def _is_attention_edited() -> bool:
    inputs = [(2 * torch.randn(2, 2, 9, 8)).requires_grad_() for _ in range(3)]
    query, key, value = inputs
    with torch.random.fork_rng([]):  # on a CPU, the same generator gives both the same dropout mask
        ours, _ = attention_functions.reference_attention(query, key, value, Visibility(causal=True), 0.2)
    return _differ(ours, F.scaled_dot_product_attention(query, key, value, dropout_p=0.2, is_causal=True), inputs)


def _is_cross_entropy_edited() -> bool:
    logits, labels = (4 * torch.randn(9, 20)).requires_grad_(), torch.randint(20, (9,))
    ours = loss_terms.cross_entropy(logits, labels, 0.1).total
    return _differ(ours, F.cross_entropy(logits, labels, reduction="sum", label_smoothing=0.1), [logits])


def _differ(ours: Tensor, torchs: Tensor, inputs: list[Tensor]) -> bool:
    found, expected = (
        (output, *torch.autograd.grad(output.square().sum(), inputs, materialize_grads=True))
        for output in (ours, torchs)
    )
    return not all(map(is_close, found, expected))


@torch.enable_grad()
def _score_with_formula(logits: Tensor, labels: Tensor, smoothing: float, needs_grad: bool) -> tuple[Tensor, Tensor]:
    logits = logits.detach().requires_grad_()
    total = loss_terms.cross_entropy(logits, labels, smoothing).total
    return total.detach(), torch.autograd.grad(total, logits)[0]
