"""Upload a model's folder to the Hub: weights, tokenizer, code and card, in one commit."""

from argparse import ArgumentParser

from ..errors import TercetError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", help="The folder of the model to upload.")
    parser.add_argument(
        "repo_id", help="The Hub repository, as NAME or OWNER/NAME. It is created if it does not exist."
    )
    text = "Publish the model: create a public repository, or upload to one. Default: only to a private repository."
    parser.add_argument("--public", action="store_true", help=text)
    parser.add_argument("--private", action="store_true", help="Upload only to a private repository, as by default.")
    text = "Replace an unrelated model that the repository holds. Default: such a repository is refused."
    parser.add_argument("--overwrite", action="store_true", help=text)


def run(model: str, repo_id: str, public: bool, private: bool, overwrite: bool) -> None:
    from ..hub.upload import push

    if public and private:
        raise TercetError("--public cannot be combined with --private.")
    print(push(model, repo_id, private=not public, overwrite=overwrite))
