"""Generates text with a GPT, also past the length that the model was trained on."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...errors import TercetError


def continue_ids(model: PreTrainedModel, prompt: Sequence[int], max_new_tokens: int, **options: Any) -> list[int]:
    """Return the ids that follow `prompt`, without an end token.

    When the model's window is full, its oldest quarter is dropped and the rest is read again.
    """
    window = model.config.input_length
    ids = list(prompt)
    ends = options.get("eos_token_id", model.generation_config.eos_token_id)
    ends = ends if isinstance(ends, list) else [ends]
    while (wanted := len(prompt) + max_new_tokens - len(ids)) > 0:
        context = ids if len(ids) < window else ids[-max(1, window * 3 // 4) :]
        inputs = torch.tensor([context], device=model.device)
        room = min(wanted, window + 1 - len(context))
        output = model.generate(
            inputs,
            attention_mask=torch.ones_like(inputs),
            max_length=len(context) + room,
            max_new_tokens=None,
            **options,
        )
        ids += output[0, len(context) :].tolist()
        if ids[-1] in ends:
            return ids[len(prompt) : -1]
    return ids[len(prompt) :]


def continue_text(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, prompt: str, max_new_tokens: int, **options: Any
) -> str:
    """Return the text that follows `prompt`."""
    ids = tokenizer.encode(prompt, verbose=False) or [model.config.bos_token_id]
    new = continue_ids(model, ids, max_new_tokens, pad_token_id=tokenizer.eos_token_id, **options)
    # Decoded together, since a piece's leading space can depend on what stands before it.
    before, whole = (tokenizer.decode(part, skip_special_tokens=True) for part in (ids, ids + new))
    return whole[len(before) :] if whole.startswith(before) else tokenizer.decode(new, skip_special_tokens=True)


def reply(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    messages: Sequence[dict[str, Any]],
    max_new_tokens: int,
    tools: Sequence[dict[str, Any]] = (),
    **options: Any,
) -> str:
    """Return the assistant's next message in a conversation."""
    if tokenizer.chat_template is None:
        raise TercetError("This model has no chat template. Train it on dialogues: JSON Lines with `messages`.")
    prompt = tokenizer.apply_chat_template(
        list(messages), list(tools) or None, tokenize=False, add_generation_prompt=True
    )
    ids = tokenizer.encode(prompt, add_special_tokens=False, verbose=False)
    new = continue_ids(model, ids, max_new_tokens, pad_token_id=tokenizer.eos_token_id, **options)
    return tokenizer.decode(new, skip_special_tokens=True)
