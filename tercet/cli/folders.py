"""The commands that convert, upload and clear stored files. Each imports its libraries only when it runs."""

from typing import Any

from ..errors import TercetError
from ..export.registry import QUANTIZATIONS, TARGETS, targets_with
from ..utils.logging import logger
from .arguments import PARTS, argument, command, flags, switch

_TARGETS = ", ".join(f"{name} ({target.summary})" for name, target in TARGETS.items())
_QUANTIZATIONS = ", ".join(f"{name} (with --to {' or '.join(targets_with(name))})" for name in QUANTIZATIONS)


@command(
    argument("source", "The model to convert: a folder, or the name of a model on the Hub."),
    argument("destination", "The folder for the converted model, or the file for --to gguf."),
    argument("--to", f"The format to convert to. Required. One of: {_TARGETS}.", required=True, choices=list(TARGETS)),
    argument(
        "--quantization",
        f"Store the weights in a smaller number format: {_QUANTIZATIONS}. Default: f16 for gguf, else fp32.",
        choices=QUANTIZATIONS,
    ),
    switch(
        "--drop_ngrams",
        "Leave out a classifier's n-gram part, which the classes of transformers cannot hold. Default: keep it.",
    ),
    argument(
        "--sample_file",
        "Texts on which the rounded weights are compared with the model: one to a line, or in a table's column "
        "`text`. Default: a few built-in sentences.",
        metavar="FILE",
    ),
    switch(
        "--overwrite_output_dir",
        "Write into a folder that is not empty, or replace a GGUF file. Default: refuse such a destination.",
    ),
    flags("revision"),
    PARTS,
)
def convert(source: str, destination: str, sample_file: str | None, **options: Any) -> None:
    """Convert a model and its tokenizer for another runtime, or import a model into tercet."""
    from ..data.readers.running_text import read_paragraphs
    from ..data.sources.resolve import find_sources
    from ..data.sources.source import Source
    from ..export.convert import convert

    if sample_file:
        files = find_sources(sample_file, Source(""))
        options["sample_texts"] = [paragraph.text for file in files for paragraph in read_paragraphs(file)]
    folder = convert(source, destination, **options)
    is_rounded = options["quantization"] or options["to"] == "gguf"
    outputs = "nearly the same outputs" if is_rounded else "the same outputs"
    compared = f"the encoder of {source}" if options["drop_ngrams"] else source
    logger.info(f"The model for {options['to']} is in {folder}. It gives {outputs} as {compared} on a sample.")


@command(
    argument("model", "The folder of the model to upload."),
    argument("repo_id", "The Hub repository, as NAME or OWNER/NAME. A repository that does not exist is created."),
    switch("--public", "Publish the model: create a public repository, or upload to one. Default: only private ones."),
    switch("--private", "Upload only to a private repository. Default: true, unless --public is given."),
    switch("--overwrite", "Replace an unrelated model that the repository holds. Default: refuse such a repository."),
)
def push(model: str, repo_id: str, public: bool, private: bool, overwrite: bool) -> None:
    """Upload a model's folder to the Hub: weights, tokenizer, code and card, in one commit."""
    from ..hub.upload import push

    if public and private:
        raise TercetError("--public cannot be combined with --private.")
    print(push(model, repo_id, private=not public, overwrite=overwrite))


@command(
    argument(
        "action",
        "Whether to list the cache's entries or to delete them. Default: list.",
        nargs="?",
        choices=["list", "clear"],
        default="list",
    )
)
def cache(action: str) -> None:
    """List or clear the cache of tokenized corpora, tokenizers and converted models."""
    from ..storage.cache import cache_folder, cache_limit, clear_cache, list_cache

    entries = list_cache() if action == "list" else clear_cache()
    megabytes = sum(entry["bytes"] for entry in entries) / 1e6
    if action == "clear":
        logger.info(f"{megabytes:,.1f} MB were cleared from {cache_folder()}")
        return
    for entry in entries:
        print(f"{entry['path'].name}\t{entry['bytes'] / 1e6:,.1f} MB\t{entry['about']}")
    limit = f"Its limit is {cache_limit() / 1e9:g} GB (TERCET_CACHE_GB)."
    logger.info(f"{megabytes:,.1f} MB are in {cache_folder()}. {limit}")
