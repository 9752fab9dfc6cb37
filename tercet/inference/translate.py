"""Translates or summarizes texts."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import count, tee
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..architectures.model_command import model_command
from ..data.readers.inputs import InputRow, is_typed
from ..data.sources.source import DataCounts, Source
from ..errors import TercetError, check_choice
from ..options.fields import fields_of, option, parse_values, without_none
from ..tasks.registry import COLUMNS_FIELD, columns_of_model
from ..tasks.translation.glossary_file import GlossaryArgument, read_glossary
from ..tasks.translation.reader import read_source_inputs, read_sources
from ..tokenization.readability import UNREADABLE, Readability
from ..translation.batches import BATCHES_PER_STEP, SORTED_TEXTS
from ..translation.ctranslate2_engine import open_ctranslate2
from ..translation.formats.registry import translate_document
from ..translation.segments import Pieces, Segment
from ..translation.suspects import SuspectList
from ..translation.text.text_engine import UNITS, TextEngine
from ..translation.text.text_translator import TextTranslator
from ..translation.translator import SegmentTranslator, without_added_stop
from ..utils.iteration import chunks
from ..utils.logging import logger
from .document_output import find_document, is_table, kind_of, mention_documents
from .inputs import input_sources, is_one_text, read_once, require_at_least, row_progress, without_dropout
from .table_output import OutputPath, check_not_an_input, check_output_file, check_writable, write_table

if TYPE_CHECKING:
    from ..hub.download import ModelArgument, TokenizerArgument


@model_command
def translate(
    model: "ModelArgument", inputs: Any = None, *, output: OutputPath | None = None, **options: Any
) -> str | list[str] | None:
    """Translate texts or a document or, with a model that was trained to summarize, summarize them.

    Args:
        model: A folder, a Hub name or a loaded model.
        inputs: A text, a list of texts or rows, a DataFrame, a dataset, or a path. A single string is a path if such a
            file exists, so pass text that you do not control in a list.
        output: A .csv, .tsv, .xlsx, .xlsm or .jsonl file. It gets the input's rows with the translations beside them.
            Or a document of the input's kind, such as .md, .srt or .docx, which gets only its text changed.
            An existing file is kept as NAME.backup.EXT. An existing catalogue gets only its missing translations.
        **options: `tokenizer`, and the options of `tercet translate`, such as `num_beams`, `engine` and `glossary`,
            which may also be a dict.

    Returns:
        A string for a single text. Otherwise a list, with one string for each text, row or line.
        With `output`, the results are not kept in memory, and None is returned.

    Example:
        tercet.translate("en-zh", ["Where are my keys?", "Good morning."])
        tercet.translate("en-zh", "guide.md", output="guide.zh.md", glossary={"key": "密钥"})
    """
    if output is None:
        outputs = list(stream_translations(model, inputs, **options))
        return outputs[0] if is_one_text(inputs) else outputs
    check_writable(output)
    _check_other_files(output, options.get("suspects"), options.get("glossary"))
    translator, sources = _prepare(model, inputs, **options)
    check_not_an_input(output, sources)
    if is_table(output):
        _write_rows(translator, sources, output)
    else:
        document = find_document(sources, output, options)
        translate_segments = partial(translator.translate_segments, as_lines=kind_of(document) == ".txt")
        translate_document(document, Path(output), translate_segments, sources[0].encoding)
        logger.info(f"Wrote {output}.")
    translator.finish()
    return None


def stream_translations(model: "ModelArgument", inputs: Any, *, progress: bool = True, **options: Any) -> Iterator[str]:
    """Yield the results of `translate` as they are computed. A line that is typed is answered at once."""
    _check_other_files(None, options.get("suspects"), options.get("glossary"))
    translator, sources = _prepare(model, inputs, **options)
    mention_documents(sources)
    texts = (text for source in sources for text in read_sources(source))
    locations = (f"line {number}" for number in count(1))
    if any(map(is_typed, sources)):
        for text in texts:
            yield from translator.translate_texts([text], locations, progress=False)
            translator.segments.suspects.show()
    else:
        yield from translator.translate_texts(texts, locations, progress=progress)
    translator.finish()


@dataclass(frozen=True)
class _Overrides:
    """The options that replace what the model's folder records."""

    unit: str | None = option("How much text the model gets at once.", choices=UNITS)
    protect: bool | None = option("Whether placeholders are copied.")


@dataclass(frozen=True)
class _Translator:
    segments: SegmentTranslator
    in_use: Callable[[], AbstractContextManager[None]]  # holds the model ready for the time of a translation
    readability: Readability

    def finish(self) -> None:
        DataCounts(skipped=Counter({UNREADABLE: self.readability.unreadable})).report()
        self.segments.finish()

    def translate_texts(
        self, texts: Iterable[str], locations: Iterator[str], total: int | None = None, progress: bool = True
    ) -> Iterator[str]:
        segments = (Segment(next(locations), (text.strip(),)) for text in texts)
        return ("".join(map(str, pieces)) for pieces in self._translate(segments, total, progress))

    def translate_segments(self, segments: Sequence[Segment], as_lines: bool) -> list[Pieces]:
        """Translate a document. With `as_lines`, each result is what a line of standard output would be."""
        translations = list(self._translate(segments, len(segments), progress=True, keep_unreadable=not as_lines))
        if as_lines or self.segments.texts.facts.summarizes:
            return translations
        return list(map(without_added_stop, (segment.pieces for segment in segments), translations))

    def _translate(
        self, segments: Iterable[Segment], total: int | None, progress: bool, keep_unreadable: bool = False
    ) -> Iterator[Pieces]:
        """Yield the translations. A segment that the vocabulary cannot read gets none, or stays as it is."""
        for_model, for_results = tee(self._judged(segments))
        with self.in_use(), row_progress("Translating", None, total, progress) as bar:
            found = self.segments.translate((segment for segment, is_readable in for_model if is_readable), bar)
            yield from self.readability.all_or_none(
                next(found) if is_readable else segment.pieces if keep_unreadable else ()
                for segment, is_readable in for_results
            )

    def _judged(self, segments: Iterable[Segment]) -> Iterator[tuple[Segment, bool]]:
        for chunk in chunks(segments, self.segments.texts_per_step):
            texts = [[" ".join(piece for piece in segment.pieces if isinstance(piece, str))] for segment in chunk]
            yield from zip(chunk, self.readability.judge(texts), strict=True)


def _prepare(
    model: "ModelArgument",
    inputs: Any,
    *,
    tokenizer: "TokenizerArgument" = None,
    num_beams: int | None = None,
    max_new_tokens: int | None = None,
    batch_size: int = 64,
    engine: str = "torch",
    quantization: str | None = None,
    glossary: GlossaryArgument | None = None,
    suspects: OutputPath | None = None,
    unit: str | None = None,
    protect: bool | None = None,
    split: str = "test",
    **options: Any,
) -> tuple[_Translator, list[Source]]:
    decoding = without_none({"num_beams": num_beams, "max_new_tokens": max_new_tokens, "batch_size": batch_size})
    require_at_least(1, **decoding)
    overrides = parse_values({"unit": unit, "protect": protect}, fields_of(_Overrides))
    check_choice("--engine", engine, ("torch", "ctranslate2"))
    if quantization and engine != "ctranslate2":
        raise TercetError("--quantization needs --engine ctranslate2.")
    if quantization:
        check_choice("--quantization", quantization, ("int8",))
    run, columns, in_use = _open_engine(engine, model, tokenizer, quantization)
    terms = None if glossary is None else read_glossary(glossary, columns)
    sources = input_sources(columns, inputs, split, options)
    for source in sources:
        read_once(source)
    if suspects is not None:
        check_not_an_input(suspects, sources, "--suspects")
    decoding.setdefault("batch_size", run.default_batch_size)
    # CTranslate2 decodes many batches side by side.
    step = SORTED_TEXTS if engine == "ctranslate2" else BATCHES_PER_STEP * decoding["batch_size"]
    generate = partial(run.generate, scored=True, **decoding)
    texts = TextTranslator(generate, run.count_tokens, run.facts.overridden(**overrides))
    segments = SegmentTranslator(texts, step, terms, SuspectList(suspects))
    return _Translator(segments, in_use, Readability(run.tokenizer, "seq2seq")), sources


def _open_engine(
    name: str, model: "ModelArgument", tokenizer: "TokenizerArgument", quantization: str | None
) -> tuple[TextEngine, list[Any], Callable[[], AbstractContextManager[None]]]:
    """Return the engine, the columns that the model was trained on, and what holds the model ready for use."""
    if name == "ctranslate2":
        engine = open_ctranslate2(model, tokenizer, quantization)
        return engine, engine.config.get(COLUMNS_FIELD, []), nullcontext
    from ..architectures.loading import load, pipeline  # these load torch
    from ..configuration.heads import SEQ2SEQ_LM

    loaded, tokenizer = load(model, SEQ2SEQ_LM, tokenizer)
    with without_dropout(loaded):
        run = pipeline("translation", loaded, tokenizer=tokenizer)
    return run, columns_of_model(loaded), partial(without_dropout, loaded)


def _check_other_files(output: OutputPath | None, suspects: OutputPath | None, glossary: Any) -> None:
    """Refuse a list of suspects that cannot be written, and two options that name one file."""
    if suspects is not None:
        check_output_file(suspects, "--suspects")
    paths = [os.path.realpath(path) for path in (output, suspects, glossary) if isinstance(path, str | os.PathLike)]
    if len(set(paths)) < len(paths):
        raise TercetError("--output, --suspects and --glossary must be different files.")


def _write_rows(translator: _Translator, sources: list[Source], output: OutputPath) -> None:
    def new_cells(rows: Iterator[InputRow], total: int) -> Iterator[list[str]]:
        locations = (f"row {number}" for number in count(1))
        return ([text] for text in translator.translate_texts((row.texts[0] for row in rows), locations, total))

    name = "predicted_summary" if translator.segments.texts.facts.summarizes else "predicted_translation"
    write_table(output, map(read_source_inputs, sources), [name], new_cells)
