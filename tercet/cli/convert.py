"""Convert a BERT, ModernBERT, GPT-2, Llama, Marian or BART model, with its tokenizer, into a tercet folder."""

from argparse import ArgumentParser

from ..hub.checkpoint import has_tokenizer, load_tokenizer
from ..hub.importing import Source
from ..notices import notify
from ..training.output import check_output, write_model


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", help="a folder, or the name of a model on the Hub")
    parser.add_argument("destination", help="the folder to write")
    parser.add_argument("--to", required=True, choices=["tercet"])
    parser.add_argument("--overwrite_output_dir", action="store_true", help="write into a folder that is not empty")


def run(source: str, destination: str, to: str, overwrite_output_dir: bool) -> None:
    check_output(destination, overwrite_output_dir)
    checkpoint = Source.open(source)
    model = checkpoint.build(checkpoint.model_class())
    kept = {name.removeprefix("model.") for name in model.state_dict()}
    if unused := sorted(name for name in checkpoint.weights if name.removeprefix("model.") not in kept):
        notify(f"Left out, since a {type(model).__name__} does not use them: {', '.join(unused)}.")
    tokenizer = load_tokenizer(source) if has_tokenizer(source) else None
    write_model(destination, model, tokenizer)
    notify(f"A {type(model).__name__} is in {destination}" + ("" if tokenizer else f". {source} has no tokenizer."))
