"""Translates or summarizes texts."""

import sys
from collections.abc import Iterator
from typing import Any

from ..architectures.loading import load, pipeline
from ..configuration.heads import SEQ2SEQ_LM
from ..data.sources.source import STANDARD_INPUT
from ..errors import TercetError, check_choice
from ..hub.download import ModelArgument, TokenizerArgument
from ..options.fields import without_none
from ..tasks.translation.reader import read_sources
from .ctranslate2_backend import ctranslate2_pipeline
from .inputs import input_sources, is_one_text, require_at_least, without_dropout


def translate(model: ModelArgument, inputs: Any = None, **options: Any) -> str | list[str]:
    """Translate texts or, with a model that was trained to summarize, summarize them.

    Args:
        model: A folder, a Hub name or a loaded model.
        inputs: A text, a list of texts or rows, a DataFrame, a dataset, or a path. A single string is a path if such a
            file exists, so pass text that you do not control in a list.
        **options: `tokenizer`, and the options of `tercet translate`, such as `num_beams` and `engine`.

    Returns:
        A string for a single text. Otherwise a list, with one string for each text, row or line.

    Example:
        tercet.translate("en-zh", ["Where are my keys?", "Good morning."])
    """
    outputs = list(stream_translations(model, inputs, **options))
    return outputs[0] if is_one_text(inputs) else outputs


def stream_translations(
    model: ModelArgument,
    inputs: Any,
    *,
    tokenizer: TokenizerArgument = None,
    num_beams: int | None = None,
    max_new_tokens: int | None = None,
    batch_size: int = 64,
    engine: str = "torch",
    quantization: str | None = None,
    split: str = "test",
    **options: Any,
) -> Iterator[str]:
    """Yield the results of `translate` as they are computed. A line that is typed is answered at once."""
    decoding = without_none({"num_beams": num_beams, "max_new_tokens": max_new_tokens, "batch_size": batch_size})
    require_at_least(1, **decoding)
    check_choice("--engine", engine, ("torch", "ctranslate2"))
    if quantization and engine != "ctranslate2":
        raise TercetError("--quantization needs --engine ctranslate2.")
    if quantization:
        check_choice("--quantization", quantization, ("int8",))
    loaded, tokenizer = load(model, SEQ2SEQ_LM, tokenizer)
    sources = input_sources(loaded, inputs, split, options)
    task = "summarization" if getattr(loaded.config, "summarization", False) else "translation"
    with without_dropout(loaded):
        if engine == "ctranslate2":
            run = ctranslate2_pipeline(task, loaded, tokenizer, quantization, **decoding)
        else:
            run = pipeline(task, loaded, tokenizer=tokenizer, **decoding)
        texts = (text for source in sources for text in read_sources(source))
        is_typed = any(source.name == STANDARD_INPUT for source in sources) and sys.stdin.isatty()
        for result in (next(iter(run(text))) for text in texts) if is_typed else run(texts):
            yield result[run.result_key]
