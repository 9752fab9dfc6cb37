"""Continue a text with a GPT, or talk to one."""

from argparse import ArgumentParser
from typing import Any

from ..configuration.heads import CAUSAL_LM
from ..data.sources.lines import read_lines
from ..data.sources.source import STANDARD_INPUT, Source
from ..utils.logging import logger
from .parser import add_model, at_least


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("prompt", nargs="?", help="the text to continue; for a chat model, one message")
    parser.add_argument("--chat", action="store_true", help="hold a conversation: answer each line of standard input")
    parser.add_argument("--raw", action="store_true", help="continue the prompt even if the model has a chat template")
    parser.add_argument("--system", metavar="TEXT", help="the system message of a conversation")
    parser.add_argument("--max_new_tokens", type=at_least(1), default=200, metavar="N", help="default: 200")
    parser.add_argument("--temperature", type=at_least(0, float), default=0.8, metavar="X", help="0 is greedy (0.8)")
    parser.add_argument("--top_k", type=at_least(0), default=50, metavar="N", help="0 samples from all tokens (50)")
    parser.add_argument("--seed", type=at_least(0), metavar="N", help="makes the sampling repeatable")


def run(
    model: str,
    prompt: str | None,
    chat: bool,
    raw: bool,
    system: str | None,
    max_new_tokens: int,
    temperature: float,
    top_k: int,
    seed: int | None,
) -> None:
    from transformers import set_seed

    from ..architectures.loading import load
    from ..tasks.causal_lm.generation import continue_text, reply

    loaded, tokenizer = load(model, CAUSAL_LM)
    if seed is not None:
        set_seed(seed % 2**32)
    sampling: dict[str, Any] = {"do_sample": temperature > 0}
    if temperature:
        sampling |= {"temperature": temperature, "top_k": top_k}
    if prompt and (length := len(tokenizer.encode(prompt, verbose=False))) > loaded.config.input_length:
        logger.info(
            f"The prompt has {length} tokens, and the model sees only the end of it: {loaded.config.input_length}."
        )
    if not (chat or system) and (raw or tokenizer.chat_template is None):
        print((prompt or "") + continue_text(loaded, tokenizer, prompt or "", max_new_tokens, **sampling))
        return

    messages = [{"role": "system", "content": system}] if system else []

    def answer(message: str) -> None:
        messages.append({"role": "user", "content": message})
        text = reply(loaded, tokenizer, messages, max_new_tokens, **sampling)
        messages.append({"role": "assistant", "content": text})
        print(text, flush=True)

    if prompt is not None:
        answer(prompt)
    if chat or prompt is None:
        logger.info("Type a message and press Enter. Ctrl-D ends the conversation.")
        for _, line in read_lines(Source(STANDARD_INPUT)):
            if line.strip():
                answer(line)
