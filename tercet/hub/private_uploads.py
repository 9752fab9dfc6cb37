"""Keeps uploads private unless the user asks to publish. A vocabulary or a label can hold pieces of the user's text."""

import logging
import os
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi

from ..errors import TercetError


def open_repository(
    repo_id: str, private: bool | None, token: Any = None, to_publish: str = "private=False", must_write: bool = False
) -> str:
    """Create a repository if it does not exist, and return its name as OWNER/NAME.

    Only `private=False` creates a public repository, or accepts one. `to_publish` is the option that asks for that.
    """
    api = HfApi(token=token)
    publishes = private is False
    repo_id = api.create_repo(repo_id, private=not publishes, exist_ok=True).repo_id
    if must_write:  # `create_repo` accepts any repository that the token can read, which is enough for a pull request
        api.auth_check(repo_id, write=True)
    is_private = api.model_info(repo_id).private
    if not is_private and not publishes:
        raise TercetError(f"{repo_id} is public. To publish this there, pass {to_publish}. Or choose another name.")
    if is_private and publishes:
        logging.getLogger("tercet").warning(f"{repo_id} stays private. Publish it in its settings on the Hub.")
    return repo_id


def open_for_saving(folder: str | os.PathLike[str], options: dict[str, Any]) -> dict[str, Any]:
    """Open the repository that `save_pretrained(folder, push_to_hub=True)` uploads to. Returns options that name it."""
    repo_id = options.get("repo_id") or Path(folder).name
    return options | {"repo_id": open_repository(repo_id, options.get("private"), options.get("token"))}


class PrivateUploads:
    """Makes the uploads of one of transformers' tokenizers or configs private by default."""

    def push_to_hub(self, repo_id: str, *, private: bool = True, **options: Any) -> Any:
        """Upload as transformers does, but to a public repository only with `private=False`."""
        repo_id = open_repository(repo_id, private, options.get("token"))
        return super().push_to_hub(repo_id, private=private, **options)  # type: ignore[misc]

    def save_pretrained(self, save_directory: str | os.PathLike[str], *arguments: Any, **options: Any) -> Any:
        """Save as transformers does. `push_to_hub=True` uploads to a public repository only with `private=False`."""
        if options.get("push_to_hub"):
            options = open_for_saving(save_directory, options)
        return super().save_pretrained(save_directory, *arguments, **options)  # type: ignore[misc]
