"""Continue a text with a GPT, or talk to a chat model."""

from argparse import ArgumentParser
from typing import Any

from ..utils.logging import logger
from .parser import add_model, add_number


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("prompt", nargs="?", help="The text to continue or, for a chat model, one message.")
    parser.add_argument("--chat", action="store_true", help="Hold a conversation: answer each line of standard input.")
    parser.add_argument("--raw", action="store_true", help="Continue the prompt even if the model has a chat template.")
    parser.add_argument("--system", metavar="TEXT", help="The system message of a conversation. Default: none.")
    length_help = "Maximum number of tokens in one output. Default: 200 for a continuation, up to 2,048 for a reply."
    add_number(parser, "max_new_tokens", None, length_help)
    add_number(parser, "temperature", 0.8, "Randomness of the sampling. 0 always takes the most likely token.")
    add_number(parser, "top_k", 50, "Sample from this many of the most likely tokens. 0 samples from all.")
    add_number(parser, "seed", None, "Seed that makes the sampling repeatable. Default: a new sample each time.")


def run(model: str, prompt: str | None, chat: bool, seed: int | None, **options: Any) -> None:
    from ..architectures.loading import load
    from ..configuration.heads import CAUSAL_LM
    from ..data.sources.lines import read_lines
    from ..data.sources.source import STANDARD_INPUT, Source
    from ..inference.generate import generate

    loaded, tokenizer = load(model, CAUSAL_LM)  # once, for all turns of a conversation
    replies = options["system"] or (tokenizer.chat_template is not None and not options["raw"])
    if not chat and not (replies and prompt is None):
        print(generate(loaded, prompt or "", tokenizer=tokenizer, seed=seed, **options))
        return

    messages: list[dict[str, str]] = []

    def answer(message: str) -> None:
        first_seed = None if messages else seed
        messages.append({"role": "user", "content": message})
        text = str(generate(loaded, messages, tokenizer=tokenizer, seed=first_seed, **options))
        messages.append({"role": "assistant", "content": text})
        print(text, flush=True)

    if prompt is not None:
        answer(prompt)
    logger.info("Type a message and press Enter. Ctrl-D ends the conversation.")
    for _, line in read_lines(Source(STANDARD_INPUT)):
        if line.strip():
            answer(line)
