"""List or clear the cache of encoded corpora, tokenizers and converted models."""

from argparse import ArgumentParser

from ..utils.logging import logger


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["list", "clear"], default="list", help="default: list")


def run(action: str) -> None:
    from ..utils.cache import cache_folder, entries, remove

    total = 0
    for path, size, about in entries():
        if action == "list":
            print(f"{path.name}\t{size / 1e6:,.1f} MB\t{about}")
        elif not remove(path):
            logger.info(f"{path.name} stays, since a run is writing it.")
            continue
        total += size
    logger.info(f"{total / 1e6:,.1f} MB {'are in' if action == 'list' else 'were cleared from'} {cache_folder()}")
