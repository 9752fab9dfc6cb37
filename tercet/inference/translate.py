"""Translates or summarizes texts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ..architectures.loading import load, model_command, pipeline
from ..configuration.heads import SEQ2SEQ_LM
from ..data.formats.input_rows import InputRow, is_typed
from ..data.sources.source import Source
from ..errors import TercetError, check_choice
from ..hub.download import ModelArgument, TokenizerArgument
from ..options.fields import without_none
from ..pipelines.text_to_text import SummarizationPipeline, TextToTextPipeline
from ..tasks.translation.prediction import BATCHES_PER_STEP, SORTED_TEXTS, translate_texts
from ..tasks.translation.reader import read_source_inputs, read_sources
from .ctranslate2_backend import ctranslate2_pipeline
from .inputs import input_sources, is_one_text, read_once, require_at_least, row_progress, without_dropout
from .table_output import OutputPath, check_not_an_input, check_output_file, write_table


@model_command
def translate(
    model: ModelArgument, inputs: Any = None, *, output: OutputPath | None = None, **options: Any
) -> str | list[str] | None:
    """Translate texts or, with a model that was trained to summarize, summarize them.

    Args:
        model: A folder, a Hub name or a loaded model.
        inputs: A text, a list of texts or rows, a DataFrame, a dataset, or a path. A single string is a path if such a
            file exists, so pass text that you do not control in a list.
        output: A .csv, .tsv, .xlsx or .jsonl file, which gets the input's rows with the translations beside them.
        **options: `tokenizer`, and the options of `tercet translate`, such as `num_beams` and `engine`.

    Returns:
        A string for a single text. Otherwise a list, with one string for each text, row or line.
        With `output`, the results are not kept in memory, and None is returned.

    Example:
        tercet.translate("en-zh", ["Where are my keys?", "Good morning."])
    """
    if output is None:
        outputs = list(stream_translations(model, inputs, **options))
        return outputs[0] if is_one_text(inputs) else outputs
    check_output_file(output)
    translator, sources = _prepare(model, inputs, **options)
    check_not_an_input(output, sources)
    _write_rows(translator, sources, output)
    return None


def stream_translations(model: ModelArgument, inputs: Any, *, progress: bool = True, **options: Any) -> Iterator[str]:
    """Yield the results of `translate` as they are computed. A line that is typed is answered at once."""
    translator, sources = _prepare(model, inputs, **options)
    texts = (text for source in sources for text in read_sources(source))
    if any(map(is_typed, sources)):
        for text in texts:
            yield from translator.translate([text], progress=False)
    else:
        yield from translator.translate(texts, progress=progress)


@dataclass(frozen=True)
class _Translator:
    pipeline: TextToTextPipeline
    texts_per_step: int  # of the progress bar

    def translate(self, texts: Iterable[str], total: int | None = None, progress: bool = True) -> Iterator[str]:
        with without_dropout(self.pipeline.model), row_progress("Translating", None, total, progress) as bar:
            yield from translate_texts(self.pipeline, texts, bar, self.texts_per_step)


def _prepare(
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
) -> tuple[_Translator, list[Source]]:
    decoding = without_none({"num_beams": num_beams, "max_new_tokens": max_new_tokens, "batch_size": batch_size})
    require_at_least(1, **decoding)
    check_choice("--engine", engine, ("torch", "ctranslate2"))
    if quantization and engine != "ctranslate2":
        raise TercetError("--quantization needs --engine ctranslate2.")
    if quantization:
        check_choice("--quantization", quantization, ("int8",))
    loaded, tokenizer = load(model, SEQ2SEQ_LM, tokenizer)
    sources = input_sources(loaded, inputs, split, options)
    for source in sources:
        read_once(source)
    task = "summarization" if getattr(loaded.config, "summarization", False) else "translation"
    with without_dropout(loaded):
        if engine == "ctranslate2":  # it decodes many batches side by side
            run = ctranslate2_pipeline(task, loaded, tokenizer, quantization, **decoding)
            return _Translator(run, SORTED_TEXTS), sources
        run = pipeline(task, loaded, tokenizer=tokenizer, **decoding)
        return _Translator(run, BATCHES_PER_STEP * (batch_size or run.default_batch_size)), sources


def _write_rows(translator: _Translator, sources: list[Source], output: OutputPath) -> None:
    def new_cells(rows: Iterator[InputRow], total: int) -> Iterator[list[str]]:
        return ([text] for text in translator.translate((row.texts[0] for row in rows), total))

    name = "predicted_summary" if isinstance(translator.pipeline, SummarizationPipeline) else "predicted_translation"
    write_table(output, map(read_source_inputs, sources), [name], new_cells)
