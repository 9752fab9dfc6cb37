"""Upload a model's folder to the Hub: weights, tokenizer, code and card, in one commit."""

from argparse import ArgumentParser


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", help="The folder of the model to upload.")
    parser.add_argument(
        "repo_id", help="The Hub repository, as NAME or OWNER/NAME. It is created if it does not exist."
    )
    parser.add_argument(
        "--private",
        action="store_true",
        help="Create a private repository, and refuse an existing public one. Default: a new repository is public.",
    )


def run(model: str, repo_id: str, private: bool) -> None:
    from ..hub.upload import push

    print(push(model, repo_id, private=private))
