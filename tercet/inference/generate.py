"""Continues a text with a GPT, or lets a chat model reply."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from transformers import PreTrainedTokenizerBase, set_seed

from ..architectures.loading import load
from ..architectures.model_command import model_command
from ..configuration.heads import CAUSAL_LM
from ..errors import TercetError
from ..hub.download import ModelArgument, TokenizerArgument
from ..tasks.causal_lm.generation import continue_text, reply
from ..utils.logging import logger
from .inputs import require_at_least, require_readable

Prompt = str | Sequence[dict[str, str]]  # a text, or the messages of a conversation

_CONTINUATION_TOKENS = 200
_MAX_REPLY_TOKENS = 2048  # stops a model that repeats itself
_EMPTY_REASONING = re.compile(r"\A\s*<think>\s*</think>\s*")  # with which Qwen3 begins a direct answer


@model_command
def generate(
    model: ModelArgument,
    inputs: Prompt | Sequence[Prompt] = "",
    *,
    tokenizer: TokenizerArgument = None,
    raw: bool = False,
    system: str | None = None,
    max_new_tokens: int | None = None,
    temperature: float = 0.8,
    top_k: int = 50,
    seed: int | None = None,
    device: str | None = None,
    revision: str | None = None,
) -> str | list[str]:
    """Continue a text, also past the model's trained length. A model with a chat template replies to the text instead.

    Args:
        model: A folder, a Hub name or a loaded model.
        inputs: A text, a conversation as a list of `{"role": …, "content": …}`, or a list of texts or conversations.
        tokenizer: A tokenizer or its name. Default: the one beside the model.
        raw: Continue a text even if the model has a chat template.
        system: A system message to put before each conversation.
        max_new_tokens: The maximum length of each output. Default: 200 tokens for a continuation. A reply goes on
            to its end, up to 2,048 tokens or the model's context.
        temperature: Lower values take the likely tokens more often. 0 always takes the most likely one.
        top_k: Sample from this many of the most likely tokens. 0 samples from all.
        seed: Seeds the global random generators, which makes the sampling repeatable.
        device: `cpu`, `cuda` or `mps`. Default: a GPU if there is one.
        revision: The branch, tag or commit of a model on the Hub.

    Returns:
        The text with its continuation, or the reply. For a list of inputs, a list of such results.

    Example:
        tercet.generate("plays", "ROMEO:", max_new_tokens=50)
    """
    require_at_least(1, max_new_tokens=max_new_tokens)
    require_at_least(0, temperature=temperature, top_k=top_k, seed=seed)
    loaded, own_tokenizer = load(model, CAUSAL_LM, tokenizer)
    if seed is not None:
        set_seed(seed % 2**32)
    sampling = {"do_sample": True, "temperature": temperature, "top_k": top_k} if temperature else {"do_sample": False}

    window = loaded.config.input_length
    reply_tokens = max_new_tokens or max(_CONTINUATION_TOKENS, min(_MAX_REPLY_TOKENS, window))

    def complete(prompt: Any) -> str:
        if isinstance(prompt, str):
            if not system and (raw or own_tokenizer.chat_template is None):
                _mention_cut(len(own_tokenizer.encode(prompt, verbose=False)), window)
                length = max_new_tokens or _CONTINUATION_TOKENS
                return prompt + continue_text(loaded, own_tokenizer, prompt, length, **sampling)
            prompt = [{"role": "user", "content": prompt}]
        if not _is_conversation(prompt):
            raise TercetError(f"A prompt is a text or a list of messages, not {prompt!r:.60}.")
        opening = [{"role": "system", "content": system}] if system else []
        messages = _newest_turns([*opening, *prompt], own_tokenizer, window)
        return _EMPTY_REASONING.sub("", reply(loaded, own_tokenizer, messages, reply_tokens, **sampling))

    is_single = isinstance(inputs, str) or _is_conversation(inputs)
    prompts: list[Any] = [inputs] if is_single else list(inputs)
    for prompt in prompts:
        text = prompt[-1]["content"] if _is_conversation(prompt) else prompt
        if isinstance(text, str):
            require_readable(text, own_tokenizer, "gpt")
    return complete(inputs) if is_single else list(map(complete, prompts))


def _newest_turns(
    messages: list[dict[str, str]], tokenizer: PreTrainedTokenizerBase, window: int
) -> list[dict[str, str]]:
    """Shorten a conversation that the model cannot read whole. The system message stays, and the oldest turns go."""

    def length(conversation: list[dict[str, str]]) -> int:
        prompt = tokenizer.apply_chat_template(conversation, tokenize=False, add_generation_prompt=True)
        return len(tokenizer.encode(prompt, add_special_tokens=False, verbose=False))

    if tokenizer.chat_template is None or length(messages) < window:
        return messages
    system = [message for message in messages[:1] if message["role"] == "system"]
    kept = messages
    for start, message in enumerate(messages):
        if message["role"] == "user":
            kept = system + messages[start:]
            if length(kept) <= window * 3 // 4:  # the rest is for the reply
                break
    _mention_cut(length(kept), window)
    return kept


def _mention_cut(length: int, window: int) -> None:
    if length > window:
        logger.warning(f"The prompt has {length} tokens, but the model reads at most {window}. It sees only the end.")


def _is_conversation(prompt: Any) -> bool:
    is_list = isinstance(prompt, list | tuple) and len(prompt) > 0
    return is_list and all(isinstance(one, Mapping) and {"role", "content"} <= one.keys() for one in prompt)
