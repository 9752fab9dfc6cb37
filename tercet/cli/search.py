"""Print the texts of a corpus that are nearest to a query, or its groups of near-duplicates, as lines of JSON."""

import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from ..options.groups import TABLE_OPTIONS
from ..tasks.registry import DATASET_OPTIONS
from .parser import add_model, add_number, add_options, add_split


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("queries", nargs="*", metavar="QUERY", help="A text to search for. There may be several.")
    corpus_help = "The texts to search in: a file, a folder or a quoted pattern. Repeat the flag for several."
    parser.add_argument("--corpus", action="append", type=Path, metavar="FILE", help=corpus_help)
    add_number(parser, "top_k", 5, "Number of texts to print for each query.")
    parser.add_argument("--duplicates", action="store_true", help="Print the groups of near-duplicates in the corpus.")
    threshold_help = "Lowest cosine that counts. Default: 0.9 for --duplicates, and no limit for a query."
    parser.add_argument("--threshold", type=float, metavar="X", help=threshold_help)
    add_options(parser, [*TABLE_OPTIONS, *DATASET_OPTIONS], columns="Column of the text. Default: found in the file.")
    add_split(parser, "test")


def run(model: str, queries: list[str], **options: Any) -> None:
    from ..inference.search import search

    for result in search(model, queries, **options):
        print(json.dumps(result, ensure_ascii=False))
