"""Decides where a run writes run.yaml and its logs while it trains.

That is the output folder, unless it holds a finished result. Such a result keeps its own records until it is replaced.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from ...storage.files import replacing_file, writing
from ...storage.own_files import FILE_LIST, RUN_RECORDS, UNFINISHED, own_files
from ...utils.logging import logger
from .migrate import folder_of_logs

LOGS = ("log.jsonl", "replay.jsonl")


def records_dir(output_dir: str) -> Path:
    aside = Path(output_dir, UNFINISHED)
    return aside if aside.is_dir() else Path(output_dir)


def start_records(output_dir: str, run_yaml: str, checkpoint: Path | None) -> None:
    """Write run.yaml, and start the logs as the `checkpoint` has them."""
    folder = Path(output_dir)
    own = own_files(folder).keys()
    holds_result = own - {*RUN_RECORDS, FILE_LIST}
    holds_users_records = any(os.path.lexists(folder / name) for name in RUN_RECORDS if name not in own)
    with writing(output_dir):
        if holds_result or holds_users_records:
            (folder / UNFINISHED).mkdir(parents=True, exist_ok=True)
            logger.info(f"{folder} stays as it is until this run ends. Its log is in {folder / UNFINISHED} meanwhile.")
        records = records_dir(output_dir)
        with replacing_file(records / "run.yaml") as new:
            new.write_text(run_yaml, "utf-8")
        for name in LOGS:
            so_far = folder_of_logs(checkpoint) / name if checkpoint else None
            with replacing_file(records / name) as new:
                new.write_bytes(so_far.read_bytes() if so_far and so_far.is_file() else b"")


def copy_records(output_dir: str, destination: Path, names: tuple[str, ...] = RUN_RECORDS) -> None:
    records = records_dir(output_dir)
    for name in names:
        if (records / name).exists():
            shutil.copyfile(records / name, destination / name)


def end_records(output_dir: str) -> None:
    """Delete the records that were kept aside, once the result holds them."""
    with suppress(OSError):
        for name in RUN_RECORDS:
            Path(output_dir, UNFINISHED, name).unlink(missing_ok=True)
        Path(output_dir, UNFINISHED).rmdir()
