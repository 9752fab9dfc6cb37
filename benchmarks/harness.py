"""What the benchmarks share: running the `tercet` command as a user would, and reporting against a target."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

Figures = dict[str, Any]
ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-P", "-c", "import tercet_command; tercet_command.main()"]  # as it is installed
SEEDS = (1, 2, 3)
RECORDS = Path(__file__).parent / "records"  # from which `tables.py` writes the figures in the manual
_PRECISION = "TERCET_BENCHMARK_PRECISION"  # hands `--precision` on to the processes of the trials


@dataclass
class Places:
    data: Path  # the corpora, a folder each
    model: Path  # for this run's model


def asked_precision() -> dict[str, str]:
    """Return the option that every training run gets, on both sides."""
    return {"precision": os.environ[_PRECISION]} if _PRECISION in os.environ else {}


def tercet(*arguments: object, package: Path | None = None) -> str:
    """Run the command in a process of its own, and return its standard output. `package` holds another version."""
    command = [*COMMAND, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(package or ROOT)}
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8", env=environment).stdout


def train(task: str, places: Places, package: Path | None = None, **options: object) -> Figures:
    flags = [f"--{name}={value}" for name, value in (asked_precision() | options).items()]
    started = time.monotonic()
    printed = tercet("train", task, "--output_dir", places.model, "--overwrite_output_dir", *flags, package=package)
    return json.loads(printed) | {"wall_seconds": round(time.monotonic() - started, 1)}


def evaluate(places: Places, path: Path, *more: object) -> Figures:
    return json.loads(tercet("evaluate", places.model, "--validation_file", path, *more))


def spread(values: list[float]) -> Figures:
    summary = {"median": statistics.median(values), "least": min(values), "most": max(values)}
    return {name: round(value, 3) for name, value in summary.items()}


def over_seeds(runs: Sequence[Figures]) -> Figures:
    """Return the spread of each number over the runs that have it, and the runs themselves."""
    values = {name: [run[name] for run in runs if type(run[name]) in (int, float)] for name in runs[0]}
    return {name: spread(own) for name, own in values.items() if own} | {"seeds": runs}


def on_one_core_each(jobs: Sequence[Callable[[], Figures]], at_once: int = 2) -> list[Figures]:
    """Do several jobs at once, whose commands have one thread each. This is for scores, and never for timings."""
    one_thread = {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}

    def shown(job: Callable[[], Figures]) -> Figures:
        print(json.dumps(figures := job()), file=sys.stderr, flush=True)
        return figures

    with patch.dict(os.environ, one_thread), ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(shown, jobs))


def describe_machine() -> Figures:
    import torch
    import transformers

    from tercet.utils.hardware import fast_at_bf16

    return {
        "processor": torch.cuda.get_device_name()
        if torch.cuda.is_available()
        else torch.cpu.get_capabilities()["cpu_name"],
        "threads": torch.get_num_threads(),
        "bf16": fast_at_bf16(torch.device("cuda" if torch.cuda.is_available() else "cpu")),
        "torch": torch.__version__,
        "transformers": transformers.__version__,
        **asked_precision(),
    }


def main(description: str | None, runs: dict[str, Callable[[Places], Figures]]) -> None:
    """Each run prints one JSON object. Where it has a target, `met` says how it went, and so does the exit status."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("runs", nargs="+", choices=[*runs, "all"])
    parser.add_argument("--data", type=Path, default=os.environ.get("TERCET_DATA", "../shared/data"))
    parser.add_argument("--output", type=Path, default="runs/benchmarks")
    parser.add_argument("--record", action="store_true", help="Keep the figures in benchmarks/records, for the manual.")
    parser.add_argument("--precision", choices=["fp32", "bf16"], help="By default, the machine's fastest.")
    arguments = parser.parse_args()
    if arguments.precision:
        os.environ[_PRECISION] = arguments.precision
    missed = False
    for name in runs if "all" in arguments.runs else arguments.runs:
        arguments.output.mkdir(parents=True, exist_ok=True)
        figures = runs[name](Places(arguments.data, arguments.output / name))
        record = {"run": name, "machine": describe_machine(), **figures}
        print(json.dumps(record, ensure_ascii=False), flush=True)
        if arguments.record:
            path = RECORDS / f"{Path(sys.argv[0]).stem}.{name}.json"
            path.write_text(json.dumps(record, ensure_ascii=False, indent=1) + "\n", "utf-8")
        missed |= not figures.get("met", True)
    sys.exit(missed)
