"""Hashes the content of sources, so that a cache or a resumed run notices changed data."""

import hashlib
import os
from collections.abc import Iterable

from ...errors import TercetError
from .source import STANDARD_INPUT, Source, file_extension


def content_digest(sources: Iterable[Source]) -> str:
    """Hash the content and the extension of each source, but not its name or folder.

    Checkpoints store the result, so it must stay the same from release to release.
    """
    digest = hashlib.sha256()
    for source in sources:
        if source.objects is not None:
            digest.update(b".dataset")
            for row in [source.version] if source.version else source.objects():
                digest.update(repr(row).encode(errors="replace"))
            continue
        check_rereadable(source)
        digest.update(file_extension(source.name).encode())
        try:
            with open(source.name, "rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise TercetError(f"Cannot read {source}: {error.strerror}.") from error
    return digest.hexdigest()


def check_rereadable(source: Source) -> None:
    """Refuse standard input and other pipes, which give their content only once."""
    is_pipe = source.name == STANDARD_INPUT or (os.path.exists(source.name) and not os.path.isfile(source.name))
    if is_pipe and source.objects is None:
        raise TercetError(f"{source} can be read only once, but a run reads its data several times. Save it to a file.")
