"""Checks and locks an output folder, and replaces the result in it as a whole.

A new result is written aside, and then swapped in by renames. The renames are first noted in a journal, so a swap
that fails is undone at once, and a swap that is killed is undone by the next command that claims the folder.

Tells the files that tercet wrote into an output folder from the user's own.

A result lists its files, with their checksums. In a folder without that list, they are known by their exact names.

MERGED: rewrite this docstring as one idea.
"""

import json
import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..errors import TercetError
from .file_modes import follow_umask
from .files import backup_path, checksum, flush, list_files, replacing_file, write_texts, writing
from .logging import logger

FILE_LIST = ".tercet_files.json"
RUN_RECORDS = ("run.yaml", "log.jsonl", "replay.jsonl")
UNFINISHED = "checkpoints/unfinished"  # holds the records of a run that is to replace a finished one

_SHARD_INDEX = "model.safetensors.index.json"
_MODEL = ("config.json", "generation_config.json", "model.safetensors", _SHARD_INDEX, "model.onnx", "model.onnx.data")
_CTRANSLATE2_MODEL = ("config.json", "generation_config.json", "model.bin", "vocabulary.json", "shared_vocabulary.json")
_TOKENIZER = ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_MARIAN_TOKENIZER = ("source.spm", "target.spm", "vocab.json")
_COMPARISON = ("results.md", "results.json", "curves.svg")

Checksums = dict[str, int | None]  # by file name


def own_files(folder: Path) -> Checksums:
    """Return the files that tercet wrote into `folder`, each with the checksum that it had, if that is known."""
    files = _read_json(folder / FILE_LIST) or dict.fromkeys(_unlisted_files(folder))
    if _has_run_record(folder):  # a run writes these before there is a list
        files = dict.fromkeys(RUN_RECORDS) | files
    files[FILE_LIST] = None
    return {name: files[name] for name in files if is_inside(folder, name) and (folder / name).is_file()}


def holds_model(folder: Path) -> bool:
    return "config.json" in own_files(folder)


def own_paths(folder: Path) -> set[Path]:
    """Return the files of `own_files`, and the subfolders that a run or a comparison fills as it works."""
    names = set(own_files(folder))
    if "run.yaml" in names or _has_run_record(folder / UNFINISHED):
        names |= {"checkpoints", "runs"}
    if _holds_comparison(folder):
        names.add("variants")
    return {folder / name for name in names}


def is_inside(folder: Path, name: str) -> bool:
    """Return whether `name` stays within `folder`. A name comes from a list that anyone may have written."""
    path = folder / name
    return path.name != ".." and path.parent.resolve().is_relative_to(folder.resolve())


def _unlisted_files(folder: Path) -> list[str]:
    """Return the names that a result can have. A name counts only beside the file that marks its kind of result."""
    names: list[str] = []
    config = _read_json(folder / "config.json")
    if "model_type" in config:
        shards = _read_json(folder / _SHARD_INDEX).get("weight_map", {}).values()
        names += [*_MODEL, *shards, *code_files(folder)]
        if _has_run_record(folder):
            names += ["metrics.json", "training_curve.svg"]
    elif "eos_token" in config and (folder / "model.bin").exists():
        names += _CTRANSLATE2_MODEL
    if (folder / "tokenizer_config.json").exists():
        names += _TOKENIZER
        if (folder / "source.spm").exists():
            names += _MARIAN_TOKENIZER
    if _holds_comparison(folder):
        names += _COMPARISON
    return names


def code_files(folder: Path) -> list[str]:
    """Return the copies of the model's code: `tercet_portable.py`, all that it imports, and the model's parts."""
    names = ["tercet_portable.py"]
    for name in names:  # the list grows as it is read
        imported = re.findall(r"^ *from \.(tercet_\w+) import", _read_text(folder / name), flags=re.MULTILINE)
        names += {f"{module}.py" for module in imported} - set(names)
    return [*names, *(_read_json(folder / "config.json").get("part_files") or {}).values()]


def _has_run_record(folder: Path) -> bool:
    return "\nversions:\n  tercet:" in _read_text(folder / "run.yaml")


def _holds_comparison(folder: Path) -> bool:
    return any(folder.glob("variants/*/seed-*/run.yaml"))


def _read_text(path: Path) -> str:
    return path.read_text("utf-8", errors="replace") if path.is_file() else ""


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(_read_text(path)))
    except (ValueError, TypeError):
        return {}


_LOCK = ".lock"
_SAVING = ".saving"
_NEW = f"{_SAVING}/new"
_OLD = f"{_SAVING}/old"
_JOURNAL = f"{_SAVING}/renames.json"
_LEFT_BY_A_FAILED_RUN = {*RUN_RECORDS, "runs", "checkpoints", _LOCK, FILE_LIST}

Rename = tuple[str, str]  # two paths within the folder


def check_output(folder: str | Path, overwrite: bool) -> None:
    """Refuse a folder that cannot be written, or that holds something already."""
    existing = next(path for path in (Path(folder), *Path(folder).absolute().parents) if os.path.exists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise TercetError(f"Cannot write to {folder}: {existing} is not a writable folder. Choose another folder.")
    if overwrite:
        return
    resumable = any(Path(folder).glob("checkpoints/step-*"))
    entries = {entry.name for entry in Path(folder).glob("*") if not entry.name.startswith(_SAVING)}
    if resumable or entries - _LEFT_BY_A_FAILED_RUN:
        or_resume = ", --resume_from_checkpoint latest to go on," if resumable else ""
        raise TercetError(f"{folder} is not empty. Pass --overwrite_output_dir{or_resume} or choose another folder.")


@contextmanager
def claim_folder(folder: str | Path, overwrite: bool) -> Iterator[None]:
    """Lock the output folder, so that two commands cannot write to it at once, and undo a swap that was cut off.

    The operating system releases the lock if the process is killed. A new folder that stays empty is removed again.
    """
    check_output(folder, overwrite=True)
    path = Path(folder)
    new_folders = [one for one in (path, *path.absolute().parents) if not os.path.exists(one)]
    lock = FileLock(path / _LOCK, timeout=0)
    try:
        with writing(folder):
            path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout as error:
                message = f"Another run is writing to {folder}. Wait for it, or choose another folder."
                raise TercetError(message) from error
            _undo(path)
        check_output(folder, overwrite)
        yield
    finally:
        if lock.is_locked:
            with suppress(OSError):
                (path / _LOCK).unlink()
            lock.release()
        with suppress(OSError):
            for new_folder in new_folders:
                new_folder.rmdir()


@contextmanager
def replacing(
    folder: Path, *, keep: Collection[str] = (), also_own: Collection[str] = (), in_the_way: Collection[str] = ()
) -> Iterator[Path]:
    """Give an empty folder to write a result into, and then swap that for the result in the claimed `folder`.

    Of the old files, only those that tercet wrote are deleted. A file that the user wrote or changed stays, or is
    renamed if it is in the way.

    Args:
        folder: The output folder.
        keep: Files that stay as they are, even if the new result has files of these names.
        also_own: Files that the caller knows to be tercet's.
        in_the_way: Files that must not stay beside the new result, besides those that it replaces.
    """
    with _staging(folder) as new:
        yield new
        for name in keep:
            (new / name).unlink(missing_ok=True)
        own = {name: total for name, total in own_files(folder).items() if name not in keep}
        with _swapped(folder, own | dict.fromkeys(also_own), in_the_way):
            pass


@contextmanager
def replaced_on_trial(folder: Path, texts: Mapping[str, str]) -> Iterator[None]:
    """Make `texts` the result in the claimed `folder`, and bring the old result back if the block fails."""
    with _staging(folder) as new:
        write_texts(new, texts)
        with _swapped(folder, own_files(folder), ()):
            yield


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    with writing(folder):
        try:
            (folder / _NEW).mkdir(parents=True)
            yield folder / _NEW
        finally:
            _undo(folder)


@contextmanager
def _swapped(folder: Path, own: Checksums, in_the_way: Collection[str]) -> Iterator[None]:
    """Swap the staged result for the old one. The swap becomes final when the block ends without an error."""
    renames = _plan(folder, own, in_the_way)
    follow_umask(folder / _NEW)
    flush(folder / _NEW)
    with replacing_file(folder / _JOURNAL) as journal:
        journal.write_text(json.dumps(renames))
    for source, target in renames:
        _rename(folder, source, target)
    yield
    (folder / _JOURNAL).unlink()
    for source, target in renames:
        if not source.startswith(_NEW) and not target.startswith(_OLD):
            logger.warning(f"{folder / source} was your own or edited, so it is kept as {Path(target).name}.")


def _plan(folder: Path, own: Checksums, in_the_way: Collection[str]) -> list[Rename]:
    """Write the list of the new files, and return the renames that take the old files out and put the new ones in."""
    new = {name: checksum(folder / _NEW / name) for name in list_files(folder / _NEW)}
    (folder / _NEW / FILE_LIST).write_text(json.dumps(new, indent=1))

    def is_replaceable(name: str) -> bool:
        if name in own and own[name] is None:
            return True
        return (folder / name).is_file() and checksum(folder / name) in (own.get(name), new.get(name))

    def config_first(name: str) -> tuple[bool, str]:
        return name != "config.json", name

    # A folder without config.json does not load, so nobody can use half of a swap.
    renames = []
    for name in sorted({*own, *new, *in_the_way}, key=config_first):
        if os.path.lexists(folder / name):
            backup = backup_path(folder / name).relative_to(folder).as_posix()
            renames.append((name, f"{_OLD}/{name}" if is_replaceable(name) else backup))
    return renames + [(f"{_NEW}/{name}", name) for name in sorted([*new, FILE_LIST], key=config_first, reverse=True)]


def _undo(folder: Path) -> None:
    """Take back the renames of a swap that is not final, and delete what was staged. This may be cut off too."""
    journal = folder / _JOURNAL
    if journal.exists():
        for source, target in reversed(json.loads(journal.read_bytes())):
            is_done = os.path.lexists(folder / target) and not os.path.lexists(folder / source)
            if is_done and is_inside(folder, source) and is_inside(folder, target):
                _rename(folder, target, source)
        journal.unlink()
    shutil.rmtree(folder / _SAVING, ignore_errors=True)


def _rename(folder: Path, source: str, target: str) -> None:
    """Rename a file, and remove the subfolders that this leaves empty."""
    (folder / target).parent.mkdir(parents=True, exist_ok=True)
    (folder / source).rename(folder / target)
    with suppress(OSError):
        for subfolder in Path(source).parents[:-1]:
            (folder / subfolder).rmdir()
