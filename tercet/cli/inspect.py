"""Write one HTML page that shows how a model learnt, and what its attention does with a text."""

from argparse import ArgumentParser
from pathlib import Path

from ..errors import TercetError
from .parser import add_model


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    text_help = "A text to inspect. Repeat the flag for more: the first text is drawn, and the heads are scored on all."
    parser.add_argument("--text", action="append", required=True, help=text_help)
    parser.add_argument("--token", help="A word to compare in two of its contexts. Default: one that occurs twice.")
    parser.add_argument(
        "--output", default="report.html", metavar="FILE.html", help="File to write. Default: report.html."
    )


def run(model: str, text: list[str], token: str | None, output: str) -> None:
    from ..inspection.report import inspect

    if Path(output).suffix.lower() not in (".html", ".htm"):
        raise TercetError(f"--output must name an .html file, not {output}.")
    inspect(model, text, token).save(output)
    print(output)
