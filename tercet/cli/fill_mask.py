"""Show what a BERT expects at each [MASK]: one token and its probability on each line, the best first."""

from argparse import ArgumentParser
from typing import Any

from .parser import add_model, add_number


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("text", help="A text with one or more [MASK]. A blank line divides the answers for each.")
    add_number(parser, "top_k", 5, "Number of tokens to show for each [MASK].")


def run(**options: Any) -> None:
    from ..inference.fill_mask import fill_mask

    answers = ("\n".join(f"{one['token']}\t{one['score']:.4f}" for one in best) for best in fill_mask(**options))
    print("\n\n".join(answers))
