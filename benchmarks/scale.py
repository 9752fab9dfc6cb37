"""A million and ten million generated pairs: the time to the first step, memory, and the speed of the steps."""

import copy
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import corpora
import numpy as np
import psutil
from harness import COMMAND, Figures, Places, asked_precision, main, spread
from trials import our_batches, our_steps, set_up

from tercet.data.corpus.tokenized import map_arrow, write_arrow

WORDS, LINES_AT_ONCE, STEPS = 50_000, 100_000, 40


def write_pairs(path: Path, count: int) -> None:
    """6 to 20 made-up words, with Zipf's frequencies, and the same in made-up Chinese words in reverse order."""
    generator = np.random.default_rng(0)

    def words(first: int, alphabet: int, longest: int) -> np.ndarray:
        sizes = 1 + np.minimum(generator.integers(longest, size=WORDS), np.log2(np.arange(2, WORDS + 2)).astype(int))
        return np.array(["".join(map(chr, first + generator.integers(alphabet, size=size))) for size in sizes], object)

    latin, chinese, weights = words(ord("a"), 26, 9), words(0x4E00, 3000, 2), 1 / np.arange(3, WORDS + 3)
    with path.open("w", encoding="utf-8") as file:
        for _ in range(count // LINES_AT_ONCE):
            ends = generator.integers(6, 21, LINES_AT_ONCE).cumsum().tolist()
            drawn = generator.choice(WORDS, ends[-1], p=weights / weights.sum())
            left, right, spans = latin[drawn].tolist(), chinese[drawn].tolist(), zip([0, *ends], ends, strict=False)
            file.writelines(f"{' '.join(left[a:b])}.\t{''.join(right[a:b][::-1])}。\n" for a, b in spans)


def measure(places: Places, **options: object) -> Figures:
    """Memory is the largest resident size without the mapped files, as Linux reports it ten times a second."""
    shutil.rmtree(places.model, ignore_errors=True)
    options |= {"output_dir": places.model, "logging_steps": 1} | asked_precision()
    flags = [f"--{name}={value}" for name, value in options.items()]
    environment = os.environ | {"TERCET_CACHE": str(places.model.with_name("cache"))}
    log, started, first_step, memory = places.model / "log.jsonl", time.monotonic(), None, 0
    with subprocess.Popen([*COMMAND, "train", "seq2seq", *flags], env=environment) as run:
        while len(lines := log.read_text().split("\n")[:-1] if log.exists() else []) < STEPS:
            if run.poll() is not None:
                sys.exit(run.returncode)
            first_step = first_step or (time.monotonic() - started if lines else None)
            sizes = psutil.Process(run.pid).memory_info()
            memory = max(memory, sizes.rss - sizes.shared)
            time.sleep(0.1)
        run.terminate()
    speed = statistics.median(json.loads(line)["tokens_per_second"] for line in lines[5:])
    return {"first_step_seconds": round(first_step, 1), "memory_gb": round(memory / 1e9, 2), "tokens_per_second": speed}


def multi30k(places: Places) -> Figures:
    """Without the cached tokenizer and ids. A first turn compiles the kernels, as a machine does once."""
    options = corpora.multi30k(places).options | {"max_minutes": 85 / 60, "cache": False}
    seconds = spread([measure(places, **options)["first_step_seconds"] for _ in range(4)][1:])
    return {"first_step_seconds": seconds, "met": seconds["median"] <= 10}


def ten_million(places: Places) -> Figures:
    """The runs are minutes apart, so the machine's drift is in their speeds. `steps` compares those."""
    cache, data, figures = places.model.with_name("cache"), places.model.with_suffix(".tsv"), {}
    for millions in (1, 10):
        shutil.rmtree(cache, ignore_errors=True)
        write_pairs(data, millions * 10**6)
        figures[millions] = {"megabytes": data.stat().st_size // 10**6}
        options = {"train_file": data, "preset": "tiny", "vocab_size": 32_000, "max_steps": 10**6}
        figures[millions] |= {start: measure(places, **options) for start in ("cold", "cached")}
    data.unlink()
    shutil.rmtree(cache)
    small, cold, cached = figures[1]["cold"], figures[10]["cold"], figures[10]["cached"]
    return figures | {
        "met": cold["first_step_seconds"] <= min(480, 11 * small["first_step_seconds"])
        and cached["first_step_seconds"] <= 30
        and max(cold["memory_gb"], cached["memory_gb"]) < 2
    }


def steps(places: Places) -> Figures:
    """One model takes its updates from the two corpora in turn. Each is a file of the same ids, repeated."""
    write_pairs(data := places.model.with_suffix(".tsv"), LINES_AT_ONCE)
    setup = set_up("seq2seq", train_file=data, preset="tiny", vocab_size=32_000, max_steps=2 * STEPS + 4)
    with tempfile.TemporaryDirectory(dir=data.parent) as folder:
        streams = []
        for repeats in (10, 100):
            write_arrow([setup.corpus.first_table] * repeats, path := Path(folder, f"{repeats}.arrow"))
            corpus = copy.copy(setup.corpus)
            corpus.first_table = corpus.stored = map_arrow(path)
            streams.append(our_batches(replace(setup, corpus=corpus)))
        taken = list(our_steps(setup, map(next, itertools.cycle(streams))))
    seconds = [step.seconds - before.seconds for before, step in itertools.pairwise(taken[3:])]
    small, large = statistics.median(seconds[::2]), statistics.median(seconds[1::2])
    return {"seconds_a_step": {1: round(small, 3), 10: round(large, 3)}, "met": large <= 1.05 * small}


if __name__ == "__main__":
    main(__doc__, {run.__name__: run for run in (multi30k, ten_million, steps)})
