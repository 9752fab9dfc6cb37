"""`tercet tokenizer`: trains a tokenizer without a model."""

from pathlib import Path

from transformers import PreTrainedTokenizerBase

from ..data.corpus.run_sources import counting_into, resolve_sources, sources_of
from ..data.corpus.scan import RandomSample
from ..data.readers.running_text import read_all_texts
from ..data.sources.source import DataCounts
from ..errors import TercetError
from ..options.fields import make_group, parse_values
from ..options.groups import TOKENIZER_COMMAND_OPTIONS, DataOptions, OutputOptions, TokenizerOptions
from ..options.keywords import Data, FilePath, Names, options_among
from ..options.validation import check_combinations, require_training_data
from ..storage.output_folder import claim_folder, replacing
from ..storage.own_files import holds_model
from ..tasks.registry import ALL_OPTIONS
from ..tokenization import trainers
from ..tokenization.special_tokens import set_special_tokens
from ..utils.logging import logger


def train_tokenizer(
    *,
    train_file: Data = None,
    output_dir: FilePath | None = None,
    tokenizer_type: str = "bpe",
    vocab_size: int | None = None,
    lowercase: bool = False,
    overwrite_output_dir: bool = False,
    train_target_file: Data = None,
    columns: Names | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    skip_bad_rows: bool = False,
) -> PreTrainedTokenizerBase:
    """Train a tokenizer on all texts of the data, and save it. A run can then use it as `tokenizer_name`.

    Args:
        train_file: The texts: files, a DataFrame, a dataset, or a list of rows. Required.
        output_dir: The folder to write the tokenizer to. Required.
        tokenizer_type: The kind of tokenizer.
        vocab_size: The largest size of the vocabulary. Default: chosen from the corpus size, at most 32,000.
        lowercase: Lower-case all text.
        overwrite_output_dir: Write into a folder that is not empty.
        train_target_file: A file of targets, aligned line by line with `train_file`.
        columns: The columns to read, by name or number. Default: found in the file.
        sheet: The sheet of a workbook. Default: the first visible one that has data.
        header: Whether the first row of a table names the columns. Default: found in the file.
        delimiter: The text between the cells of a row. Default: found in the file.
        encoding: The encoding of the files. Default: detected.
        skip_bad_rows: Skip and count broken rows.

    Returns:
        The tokenizer.

    Example:
        tercet.train_tokenizer(train_file="wiki.txt", output_dir="tokenizer", vocab_size=8000)
    """
    values = parse_values(options_among(locals(), TOKENIZER_COMMAND_OPTIONS), ALL_OPTIONS)
    require_training_data(values)
    check_combinations(values)
    output = make_group(OutputOptions, values)
    if not output.output_dir:
        raise TercetError("--output_dir is required.")
    folder = Path(output.output_dir)
    with claim_folder(folder, output.overwrite_output_dir):
        if holds_model(folder):
            raise TercetError(
                f"{folder} holds a model, which works only with its own tokenizer. Choose another folder."
            )
        tokenizer = _train(make_group(DataOptions, values), make_group(TokenizerOptions, values))
        with replacing(folder) as new:
            tokenizer.save_pretrained(new)
    logger.info(f"A {tokenizer_type or 'bpe'} tokenizer of {len(tokenizer):,} tokens is in {folder}")
    return tokenizer


def _train(data: DataOptions, settings: TokenizerOptions) -> PreTrainedTokenizerBase:
    counts = DataCounts()
    sample: RandomSample[str] = RandomSample()
    for source in sources_of(counting_into(counts, resolve_sources(data).training)):
        for text in read_all_texts(source):
            sample.add(text, len(text))
    counts.report()
    texts = [text for _, text in sample.numbered()]

    kind = settings.tokenizer_type or "bpe"
    size = settings.vocab_size or trainers.default_vocab_size(texts, kind, len(texts) / sample.seen if texts else 1)
    tokenizer = trainers.train_tokenizer(texts, kind, size, bool(settings.lowercase))
    if kind == "wordpiece":
        set_special_tokens(tokenizer, "bert")
    return tokenizer
