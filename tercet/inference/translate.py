"""Translates or summarizes texts, tables and documents. With CTranslate2 as the engine, this module needs no torch."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TextIO

from ..architectures.model_command import model_command
from ..data.output.table_output import OutputPath, check_not_an_input, check_output_file, check_writable, write_table
from ..data.output.writers import WRITERS
from ..data.readers.inputs import InputRow, is_typed
from ..data.sources.source import STANDARD_INPUT, ColumnRole, Source
from ..errors import TercetError
from ..options.fields import fields_of, option, parse_values
from ..options.groups import TABLE_OPTIONS
from ..options.keywords import Names, options_among
from ..tasks.registry import Origin, columns_of_model
from ..tasks.translation.glossary_file import GlossaryArgument, read_glossary
from ..tasks.translation.reader import read_source_inputs, read_sources
from ..translation.ctranslate2_engine import open_ctranslate2
from ..translation.document_translator import DocumentTranslator, without_added_stop
from ..translation.formats.registry import FORMATS, PLAIN_TEXT, format_of, translate_document
from ..translation.glossary import Glossary
from ..translation.segments import Segment
from ..translation.suspects import SuspectList
from ..translation.text.text_engine import UNITS, TextEngine
from ..utils.logging import logger
from .engines import check_engine
from .inputs import input_sources, is_one_text, read_once, require_at_least, row_progress

if TYPE_CHECKING:
    from ..hub.download import ModelArgument, TokenizerArgument


@dataclass(frozen=True)
class _Overrides:
    """The options that replace what the model's folder records."""

    unit: str | None = option("How much text the model gets at once.", choices=UNITS)
    protect: bool | None = option("Whether placeholders are copied.")


@model_command
def translate(
    model: "ModelArgument",
    inputs: Any = None,
    *,
    output: OutputPath | TextIO | None = None,
    glossary: GlossaryArgument | None = None,
    suspects: OutputPath | None = None,
    unit: Literal["sentence", "paragraph"] | None = None,
    protect: bool | None = None,
    num_beams: int | None = None,
    max_new_tokens: int | None = None,
    batch_size: int = 64,
    engine: Literal["torch", "ctranslate2"] = "torch",
    quantization: Literal["int8"] | None = None,
    columns: Names | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    dataset_name: str | None = None,
    dataset_config_name: str | None = None,
    split: str = "test",
    tokenizer: "TokenizerArgument" = None,
    device: str | None = None,
    revision: str | None = None,
) -> str | list[str] | None:
    """Translate texts or a document or, with a model that was trained to summarize, summarize them.

    Args:
        model: A folder, a Hub name or a loaded model.
        inputs: A text, a list of texts or rows, a DataFrame, a dataset, or a path. A single string is a path if such a
            file exists, so pass text that you do not control in a list.
        output: A .csv, .tsv, .xlsx, .xlsm or .jsonl file. It gets the input's rows with the translations beside them.
            Or a document of the input's kind, such as .md, .srt or .docx, which gets only its text changed.
            An existing file is kept as NAME.backup.EXT. An existing catalogue gets only its missing translations.
            Or an open text stream, which gets one line for each translation.
        glossary: A file or a dict of terms and the translations that they must get.
        suspects: A table that gets all suspect translations. Default: the first 50 are logged.
        unit: How much text the model gets at once. Default: the unit that the model was trained on.
        protect: Whether to copy placeholders, tags, code and addresses. Default: as the model was trained, and always
            in a document with markup.
        num_beams: The width of the beam search. Default: the model's own, usually 4.
        max_new_tokens: The maximum number of tokens in one output. Default: the model's own limit.
        batch_size: The number of texts that the model reads at once.
        engine: The library that runs the model. `ctranslate2` is faster.
        quantization: `int8` makes CTranslate2 faster again, with nearly the same result.
        columns, sheet, header, delimiter, encoding: How to read a file, as in `train`. Default: found in the file.
        dataset_name, dataset_config_name, split: A dataset on the Hub or in a folder to read, and the part of it.
        tokenizer: A tokenizer or its name. Default: the one beside the model.
        device: `cpu`, `cuda` or `mps`. Default: a GPU if there is one.
        revision: The branch, tag or commit of a model on the Hub.

    Returns:
        A string for a single text. Otherwise a list, with one string for each text, row or line.
        With `output`, the results are not kept in memory, and None is returned.

    Example:
        tercet.translate("en-zh", ["Where are my keys?", "Good morning."])
        tercet.translate("en-zh", "guide.md", output="guide.zh.md", glossary={"key": "密钥"})
    """
    keywords = dict(locals())
    decoding = options_among(keywords, ("num_beams", "max_new_tokens", "batch_size"))
    require_at_least(1, **decoding)
    overrides = parse_values({"unit": unit, "protect": protect}, fields_of(_Overrides))
    _check_files(output, suspects, glossary)
    text_engine, model_columns = _open_engine(engine, model, tokenizer, quantization)
    terms = Glossary({}) if glossary is None else read_glossary(glossary, model_columns)
    sources = input_sources(inputs, model_columns, keywords)
    for source in sources:
        read_once(source)
    if suspects is not None:
        check_not_an_input(suspects, sources, "--suspects")
    profile = text_engine.profile.overridden(**overrides)
    translator = DocumentTranslator(text_engine, profile, terms, SuspectList(suspects), **decoding)

    results = None
    if output is None:
        results = list(_translate_lines(translator, sources, progress=True))
    elif isinstance(output, str | os.PathLike):
        check_not_an_input(output, sources)
        if Path(output).suffix.lower() in WRITERS:
            _write_rows(translator, sources, output)
        else:
            document = _only_document(sources, Path(output), keywords)
            _write_document(translator, document, Path(output), protect=overrides.get("protect") is not False)
    else:
        is_awaited = any(map(is_typed, sources))
        for text in _translate_lines(translator, sources, progress=not output.isatty()):
            print(" ".join(text.splitlines()), file=output, flush=is_awaited)
    translator.finish()
    return results[0] if results and is_one_text(inputs) else results


def _check_files(output: Any, suspects: OutputPath | None, glossary: Any) -> None:
    """Refuse files that cannot be written, and two options that name one file."""
    if isinstance(output, str | os.PathLike):
        check_writable(output)
    if suspects is not None:
        check_output_file(suspects, "--suspects")
    paths = [os.path.realpath(path) for path in (output, suspects, glossary) if isinstance(path, str | os.PathLike)]
    if len(set(paths)) < len(paths):
        raise TercetError("--output, --suspects and --glossary must be different files.")


def _open_engine(
    name: str, model: "ModelArgument", tokenizer: "TokenizerArgument", quantization: str | None
) -> tuple[TextEngine, Sequence[ColumnRole]]:
    """Return the engine, and the columns that the model was trained on."""
    check_engine(name, quantization, "ctranslate2")
    if name == "ctranslate2":
        engine = open_ctranslate2(model, tokenizer, quantization)
        return engine, Origin.read(engine.config).tercet_columns
    from ..architectures.loading import load, pipeline  # these load torch
    from ..configuration.heads import SEQ2SEQ_LM

    loaded, tokenizer = load(model, SEQ2SEQ_LM, tokenizer)
    return pipeline("translation", loaded, tokenizer=tokenizer), columns_of_model(loaded)


def _translate_texts(
    translator: DocumentTranslator, texts: Iterable[str], locations: Iterator[str], total: int | None, progress: bool
) -> Iterator[str]:
    """Yield each translation. A text that the vocabulary cannot read gets an empty one."""
    segments = (Segment(next(locations), [text.strip()], []) for text in texts)
    with row_progress("Translating", total, progress) as bar:
        yield from ("".join(translation or ()) for translation in translator.translate(segments, bar))


def _translate_lines(translator: DocumentTranslator, sources: list[Source], progress: bool) -> Iterator[str]:
    """Yield the translation of each line or row. A line that is typed is answered at once."""
    for source in sources[:1]:
        suffix = Path(source.name).suffix.lower()
        if FORMATS.get(suffix, PLAIN_TEXT) != PLAIN_TEXT and os.path.isfile(source.name):
            logger.info(f"{source} is read as rows. To translate it as a document, pass --output NAME{suffix}.")
    texts = (text for source in sources for text in read_sources(source))
    locations = (f"line {number}" for number in count(1))
    if not any(map(is_typed, sources)):
        yield from _translate_texts(translator, texts, locations, None, progress)
        return
    for text in texts:
        yield from _translate_texts(translator, [text], locations, None, progress=False)
        translator.suspects.show()


def _write_rows(translator: DocumentTranslator, sources: list[Source], output: OutputPath) -> None:
    def new_cells(rows: Iterator[InputRow], total: int) -> Iterator[list[str]]:
        texts, locations = (row.texts[0] for row in rows), (f"row {number}" for number in count(1))
        return ([text] for text in _translate_texts(translator, texts, locations, total, progress=True))

    name = "predicted_summary" if translator.profile.summarizes else "predicted_translation"
    write_table(output, map(read_source_inputs, sources), [name], new_cells)


def _only_document(sources: list[Source], output: Path, keywords: Mapping[str, Any]) -> Source:
    """Return the one input file, if it is a document of the kind that `output` names."""
    tables = f"--output must end in {', '.join(WRITERS)}, not {output.name!r}"
    if len(sources) != 1 or sources[0].objects is not None or sources[0].name == STANDARD_INPUT:
        raise TercetError(f"{tables}, unless --input is one document.")
    path = Path(sources[0].name)
    if (name := format_of(path)) is None:
        raise TercetError(f"{tables}: {path} is no document. Those end in {', '.join(FORMATS)}.")
    if format_of(output) != name:
        suffix = ".txt" if name == PLAIN_TEXT else path.suffix
        raise TercetError(f"A document keeps its format. Give --output a {suffix} file, not {output.name!r}.")
    if given := [name for name in options_among(keywords, TABLE_OPTIONS) if name != "encoding"]:
        raise TercetError(f"--{given[0]} applies to tables, and so {tables}.")
    return sources[0]


def _write_document(translator: DocumentTranslator, source: Source, output: Path, protect: bool) -> None:
    is_plain = format_of(output) == PLAIN_TEXT
    profile = translator.profile

    def written(segment: Segment, translation: list[str] | None) -> list[str]:
        if is_plain:  # each line is what standard output would get
            return translation or [""]
        if translation is None or profile.summarizes:
            return translation or segment.texts
        return without_added_stop(segment.texts, translation)

    def translate_segments(segments: Sequence[Segment]) -> list[list[str]]:
        with row_progress("Translating", len(segments)) as bar:
            return list(map(written, segments, list(translator.translate(segments, bar, protect and not is_plain))))

    with_numbers = not profile.protects and not profile.summarizes
    report_kept = translator.suspects.add_kept
    translate_document(Path(source.name), output, translate_segments, source.encoding, report_kept, with_numbers)
    logger.info(f"Wrote {output}.")
