"""Checks a GPU, offline: the tests that need one, a brief run of each task and each mode, and the speed.

Prints one JSON object. Without a GPU it does the same on the CPU at a small size, where the speeds mean little.
"""

import json
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import corpora
import numpy as np
import torch
import trials
from harness import ROOT, Figures, Places
from peer import Peer
from trials import apart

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


def modes(folder: Path, text: Path) -> dict[str, bool | None]:
    """Return whether the command trains in each mode. None stands for a mode that this machine cannot try."""
    flags = ("-m", "tercet", "train", "gpt", f"--train_file={text}", "--max_steps=4", "--max_eval_samples=8")
    small = ("--config_overrides=hidden_size=64,num_hidden_layers=2", "--vocab_size=500", "--batch_tokens=256")
    two_processes = ("-m", "torch.distributed.run", "--standalone", "--local_addr=127.0.0.1", "--nproc_per_node=2")
    found: dict[str, bool | None] = dict.fromkeys(("fp16", "lora", "fsdp"))
    found["fp16"] = _passes(*flags, *small, "--precision=fp16", f"--output_dir={folder / 'fp16'}")
    if find_spec("peft"):
        start = f"--model_name_or_path={folder / 'tasks/text-generation'}"
        found["lora"] = _passes(*flags, start, "--lora_r=4", f"--output_dir={folder / 'lora'}")
    if torch.cuda.device_count() != 1:
        found["fsdp"] = _passes(*two_processes, *flags, *small, "--fsdp", f"--output_dir={folder / 'fsdp'}")
    return found


def speed_table(folder: Path, generated: dict[str, corpora.Corpus]) -> Figures:
    """Tokens a second, from one turn each. The ratio is against the faster of the stock settings.

    Ours is from the log of `tercet train`. On a GPU it is compiled, as a long run is by default.
    """
    peers = {"stock": Peer(expert=True)}
    if ON_GPU:
        peers["stock_compiled"] = Peer(expert=True, compiled=True)
    size = {"preset": "base"} if ON_GPU else {"preset": "tiny", "batch_tokens": 256}
    size["config_overrides"] = "dropout=0.1"
    own = {"max_steps": 100 if ON_GPU else 12, "torch_compile": ON_GPU, "max_eval_samples": 2}
    table = {}
    for family, corpus in generated.items():
        ours = trials.logged_speed(family, folder / family, **corpus.options, **size, **own)
        stock = {
            name: round(apart(trials.throughput, corpus, peer, 4 if ON_GPU else 0.5, **size)["speed"])
            for name, peer in peers.items()
        }
        table[family] = {"ours": round(ours), **stock, "ratio": round(ours / max(stock.values()), 2)}
    return table


def main() -> None:
    os.environ["HF_HUB_OFFLINE"] = "1"
    data = Path(os.environ.get("TERCET_DATA", ROOT.parent / "shared/data"))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        generated = _generated_corpora(folder)
        figures: Figures = {
            "device": torch.cuda.get_device_name() if ON_GPU else "cpu",
            "torch": torch.__version__,
            "tests_pass": _passes("-m", "pytest", "-q", "-k", DEVICE, *DEVICE_TESTS),
            "every_task_trains": _passes("-c", EVERY_TASK, folder / "tasks", DEVICE),
            "modes_train": modes(folder, generated["gpt"].options["train_file"]),
            "tokens_a_second": speed_table(folder, generated),
        }
        if ON_GPU and (data / "multi30k").exists():
            run = apart(trials.quality, corpora.multi30k(Places(data, folder / "model")), None, max_minutes=1)
            figures["multi30k_bleu_in_a_minute"] = round(run["test_bleu"], 1)
    print(json.dumps(figures))
    sys.exit(not (figures["tests_pass"] and figures["every_task_trains"]) or False in figures["modes_train"].values())


if __name__ == "__main__":
    main()
