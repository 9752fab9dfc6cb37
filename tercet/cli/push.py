"""Upload a model's folder to the Hub: weights, tokenizer, code and card, in one commit."""

from argparse import ArgumentParser


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", help="a folder")
    parser.add_argument("repo_id", help="the repository, as NAME or OWNER/NAME; it is made if need be")
    parser.add_argument("--private", action="store_true", help="refuse to upload to a public repository")


def run(model: str, repo_id: str, private: bool) -> None:
    from ..hub.upload import check_access, push

    check_access(repo_id)
    print(push(model, repo_id, private))
