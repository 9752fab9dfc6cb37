"""Continues a text with a GPT, or lets a chat model reply."""

from collections.abc import Mapping, Sequence
from typing import Any

from transformers import set_seed

from ..architectures.loading import load
from ..architectures.model_command import model_command
from ..configuration.heads import CAUSAL_LM
from ..errors import TercetError
from ..hub.download import ModelArgument, TokenizerArgument
from ..tasks.causal_lm.generation import continue_text, reply
from ..utils.logging import logger
from .inputs import require_at_least, without_dropout

Prompt = str | Sequence[dict[str, str]]  # a text, or the messages of a conversation


@model_command
def generate(
    model: ModelArgument,
    inputs: Prompt | Sequence[Prompt] = "",
    *,
    tokenizer: TokenizerArgument = None,
    raw: bool = False,
    system: str | None = None,
    max_new_tokens: int = 200,
    temperature: float = 0.8,
    top_k: int = 50,
    seed: int | None = None,
) -> str | list[str]:
    """Continue a text, also past the model's trained length. A model with a chat template replies to the text instead.

    Args:
        model: A folder, a Hub name or a loaded model.
        inputs: A text, a conversation as a list of `{"role": …, "content": …}`, or a list of texts or conversations.
        tokenizer: A tokenizer or its name. Default: the one beside the model.
        raw: Continue a text even if the model has a chat template.
        system: A system message to put before each conversation.
        max_new_tokens: The maximum length of each output.
        temperature: Lower values take the likely tokens more often. 0 always takes the most likely one.
        top_k: Sample from this many of the most likely tokens. 0 samples from all.
        seed: Seeds the global random generators, which makes the sampling repeatable.

    Returns:
        The text with its continuation, or the reply. For a list of inputs, a list of those.

    Example:
        tercet.generate("plays", "ROMEO:", max_new_tokens=50)
    """
    require_at_least(1, max_new_tokens=max_new_tokens)
    require_at_least(0, temperature=temperature, top_k=top_k, seed=seed)
    loaded, own_tokenizer = load(model, CAUSAL_LM, tokenizer)
    if seed is not None:
        set_seed(seed % 2**32)
    sampling = {"do_sample": True, "temperature": temperature, "top_k": top_k} if temperature else {"do_sample": False}

    def complete(prompt: Any) -> str:
        if isinstance(prompt, str):
            length = len(own_tokenizer.encode(prompt, verbose=False))
            if length > (window := loaded.config.input_length):
                logger.warning(f"The prompt has {length} tokens, but the model sees only its last {window}.")
            if not system and (raw or own_tokenizer.chat_template is None):
                return prompt + continue_text(loaded, own_tokenizer, prompt, max_new_tokens, **sampling)
            prompt = [{"role": "user", "content": prompt}]
        if not _is_conversation(prompt):
            raise TercetError(f"A prompt is a text or a list of messages, not {prompt!r:.60}.")
        opening = [{"role": "system", "content": system}] if system else []
        return reply(loaded, own_tokenizer, [*opening, *prompt], max_new_tokens, **sampling)

    with without_dropout(loaded):
        return complete(inputs) if isinstance(inputs, str) or _is_conversation(inputs) else list(map(complete, inputs))


def _is_conversation(prompt: Any) -> bool:
    is_list = isinstance(prompt, list | tuple) and len(prompt) > 0
    return is_list and all(isinstance(one, Mapping) and {"role", "content"} <= one.keys() for one in prompt)
