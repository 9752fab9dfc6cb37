"""Shows which tokens a BERT expects at each [MASK]."""

from typing import Any

import torch

from ..architectures.loading import load
from ..architectures.model_command import model_command
from ..configuration.heads import MASKED_LM
from ..errors import TercetError
from ..hub.download import ModelArgument, TokenizerArgument
from .inputs import require_at_least, require_readable
from .published_encoder import normalized_if_published


@model_command
@torch.no_grad()
def fill_mask(
    model: ModelArgument,
    text: str,
    *,
    tokenizer: TokenizerArgument = None,
    top_k: int = 5,
    device: str | None = None,
    revision: str | None = None,
) -> list[list[dict[str, Any]]]:
    """Find the most likely tokens for each mask token in a text.

    Args:
        model: A folder, a Hub name or a loaded model.
        text: A text with one or more mask tokens.
        tokenizer: A tokenizer or its name. Default: the one beside the model.
        top_k: The number of tokens to return for each mask.
        device: `cpu`, `cuda` or `mps`. Default: a GPU if there is one.
        revision: The branch, tag or commit of a model on the Hub.

    Returns:
        For each mask, a list of `{"token": …, "score": …}`, the most likely first.

    Example:
        tercet.fill_mask("wiki-bert", "北京是中[MASK]的首都。")[0][0]["token"]
    """
    require_at_least(1, top_k=top_k)
    loaded, own_tokenizer = load(model, MASKED_LM, tokenizer)
    own_tokenizer = normalized_if_published(model, loaded, own_tokenizer)
    inputs = own_tokenizer(text, return_tensors="pt", verbose=False).to(loaded.device)
    masked = inputs["input_ids"][0] == own_tokenizer.mask_token_id
    if not masked.any():
        raise TercetError(f"The text has no {own_tokenizer.mask_token} to fill.")
    require_readable(text.replace(own_tokenizer.mask_token, " "), own_tokenizer, "bert")
    probabilities = loaded(**inputs).logits[0, masked, : len(own_tokenizer)].softmax(-1)
    best_ids = probabilities.topk(min(top_k, len(own_tokenizer))).indices.tolist()
    return [
        [{"token": own_tokenizer.decode([index]).strip(), "score": row[index].item()} for index in best]
        for row, best in zip(probabilities, best_ids, strict=True)
    ]
