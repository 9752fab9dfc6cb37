"""Checks a GPU, offline: the tests that need one, a brief run of each task, and the speed against stock.

Prints one JSON object. Without a GPU it does the same on the CPU at a small size, where the speeds mean little.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import corpora
import numpy as np
import torch
import trials
from harness import Figures, Places
from peer import Peer
from trials import ROOT, apart

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
DEVICE_TESTS = (
    "tests/modeling/test_invariants.py",
    "tests/modeling/test_long_sequences.py",
    "tests/kernels/test_packed_attention.py",
    "tests/training/test_host_reads.py",
)
EVERY_TASK = "import every_task, pathlib, sys; every_task.use_every_task(pathlib.Path(sys.argv[1]), sys.argv[2])"


def _passes(*arguments: object) -> bool:
    """Run Python among the tests. What it prints goes to standard error."""
    paths = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
    command = [sys.executable, *map(str, arguments)]
    return not subprocess.run(command, cwd=ROOT, env=os.environ | {"PYTHONPATH": paths}, stdout=sys.stderr).returncode


def _generated_corpora(folder: Path) -> dict[str, corpora.Corpus]:
    """Speed depends on the lengths and the vocabulary alone. So the words are random, with Zipf's frequencies."""
    generator = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = np.array(["".join(generator.choice(letters, generator.integers(2, 8))) for _ in range(20_000)])

    def sentence(length: int) -> str:
        return " ".join(words[(len(words) ** generator.random(length)).astype(int) - 1]) + "."

    lengths = generator.gamma(4, 6, 60_000 if ON_GPU else 1000).astype(int) + 4
    pairs = [(sentence(length), sentence(length + generator.integers(-3, 4))) for length in lengths]
    (folder / "pairs.jsonl").write_text("".join(json.dumps({"source": a, "target": b}) + "\n" for a, b in pairs))
    (folder / "text.txt").write_text("\n".join(source for source, _ in pairs))
    files = {"bert": "text.txt", "gpt": "text.txt", "seq2seq": "pairs.jsonl"}
    options = {task: {"train_file": folder / name} for task, name in files.items()}
    options["bert"]["mlm_probability"] = 0.15  # the peer's
    return {task: corpora.Corpus(task, own) for task, own in options.items()}


def speed_table(folder: Path) -> Figures:
    """Tokens a second, from one turn each. The ratio is against the faster of the stock settings."""
    sides = {"ours": None, "stock": Peer(expert=True)}
    if ON_GPU:
        sides["stock_compiled"] = Peer(expert=True, compiled=True)
    size = {"preset": "base"} if ON_GPU else {"preset": "tiny", "batch_tokens": 256}
    table = {}
    for family, corpus in _generated_corpora(folder).items():
        row = {
            name: round(
                apart(trials.throughput, corpus, side, 4 if ON_GPU else 0.5, config_overrides="dropout=0.1", **size)[
                    "speed"
                ]
            )
            for name, side in sides.items()
        }
        table[family] = row | {"ratio": round(row["ours"] / max(row["stock"], row.get("stock_compiled", 0)), 2)}
    return table


def main() -> None:
    os.environ["HF_HUB_OFFLINE"] = "1"
    data = Path(os.environ.get("TERCET_DATA", ROOT.parent / "shared/data"))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        figures: Figures = {
            "device": torch.cuda.get_device_name() if ON_GPU else "cpu",
            "torch": torch.__version__,
            "tests_pass": _passes("-m", "pytest", "-q", "-k", DEVICE, *DEVICE_TESTS),
            "every_task_trains": _passes("-c", EVERY_TASK, folder / "tasks", DEVICE),
            "tokens_a_second": speed_table(folder),
        }
        if ON_GPU and (data / "multi30k").exists():
            run = apart(trials.quality, corpora.multi30k(Places(data, folder / "model")), None, max_minutes=1)
            figures["multi30k_bleu_in_a_minute"] = round(run["test_bleu"], 1)
    print(json.dumps(figures))
    sys.exit(not (figures["tests_pass"] and figures["every_task_trains"]))


if __name__ == "__main__":
    main()
