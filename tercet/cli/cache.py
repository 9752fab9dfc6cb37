"""List or clear the cache of tokenized corpora, tokenizers and converted models."""

from argparse import ArgumentParser

from ..utils.logging import logger


def add_arguments(parser: ArgumentParser) -> None:
    text = "Whether to list the entries or to delete them. Default: list."
    parser.add_argument("action", nargs="?", choices=["list", "clear"], default="list", help=text)


def run(action: str) -> None:
    from ..storage.cache import cache_folder, cache_limit, clear_cache, list_cache

    entries = list_cache() if action == "list" else clear_cache()
    if action == "list":
        for entry in entries:
            print(f"{entry['path'].name}\t{entry['bytes'] / 1e6:,.1f} MB\t{entry['about']}")
    megabytes = sum(entry["bytes"] for entry in entries) / 1e6
    if action == "list":
        limit = f"Its limit is {cache_limit() / 1e9:g} GB (TERCET_CACHE_GB)."
        logger.info(f"{megabytes:,.1f} MB are in {cache_folder()}. {limit}")
    else:
        logger.info(f"{megabytes:,.1f} MB were cleared from {cache_folder()}")
