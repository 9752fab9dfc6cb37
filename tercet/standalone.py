"""Takes the place of the modules that stay in the package, in the code of a saved folder.

There, transformers itself saves and uploads the model, with its code. Only the safe defaults are added here.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel


class PrivateUploads:
    def push_to_hub(self, repo_id: str, *, private: bool = True, **options: Any) -> Any:
        """Call transformers' method. A new repository is public only with `private=False`."""
        return super().push_to_hub(repo_id, private=private is not False, **options)  # type: ignore[misc]

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **options: Any) -> None:
        pushes = options.pop("push_to_hub", False)
        super().save_pretrained(save_directory, *args, **options)  # type: ignore[misc]
        if pushes:
            shared = options.keys() & {"private", "token", "commit_message", "create_pr", "max_shard_size"}
            self.push_to_hub(
                options.get("repo_id") or Path(save_directory).name, **{key: options[key] for key in shared}
            )


class SavingModel(PrivateUploads, PreTrainedModel):
    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **options: Any) -> None:
        super().save_pretrained(save_directory, *args, **options)
        if options.get("is_main_process", True):
            folder = Path(save_directory)
            self.write_own_files(folder)
            for path in folder.iterdir():
                if re.fullmatch(r"model(-\d+-of-\d+)?\.safetensors", path.name):
                    with suppress(OSError):  # safetensors ignores the umask, and some disks have no modes
                        shutil.copymode(folder / "config.json", path)

    def write_own_files(self, folder: Path) -> None:
        """Write the files that transformers does not know of. A subclass adds its own."""


ModelWithParts = SavingModel  # for a model that has no part of a user's own


def write_sentence_files(folder: Path, config: Any) -> None:
    """Do nothing: only the folder of an encoder without a head has the files of sentence-transformers."""
