"""Each task and recipe resolves to the pinned run.yaml and config, and follows the pinned curve of 20 losses.

`paper` never changes. After a deliberate change to `fast`, write the pins again: python tests/test_pinned_runs.py
"""

import json
import random
import tempfile
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, needs_kernels, write_lines

import tercet

PINNED = ROOT / "tests/pinned_runs.json"
ENCODER = str(ROOT / "tests/format_1/fill-mask")
TRANSLATOR = str(ROOT / "tests/format_1/translation")
PEOPLE = {"Anna": "安娜", "Peter": "彼得", "Maria": "玛丽", "Thomas": "托马斯"}
ACTIONS = {"is going to": "正在去", "is walking to": "正在走向", "wants to see": "想要看看", "is waiting at": "正等在"}
PLACES = {"station": "火车站", "market": "市场", "library": "图书馆", "river": "那条河", "school": "我们的学校"}


def draw_facts(count=120):
    generator = random.Random(0)
    return [tuple(generator.choice(list(words)) for words in (PEOPLE, ACTIONS, PLACES)) for _ in range(count)]


def english(fact):
    return "{} {} the {} with the children.".format(*fact)


def chinese(fact):
    return f"{PEOPLE[fact[0]]}和孩子们{ACTIONS[fact[1]]}{PLACES[fact[2]]}。"


def dialogue(fact):
    question = {"role": "user", "content": f"What is it that {fact[0]} is doing with the children?"}
    return {"messages": [question, {"role": "assistant", "content": english(fact)}]}


def tagged(fact):
    tokens = english(fact).split()
    return {"tokens": tokens, "tags": [{fact[0]: "B-PER", fact[2]: "B-LOC"}.get(token, "O") for token in tokens]}


ROWS = {
    "pairs": lambda fact: {"source": english(fact), "target": chinese(fact)},
    "summaries": lambda fact: {"text": english(fact) * 4, "summary": f"It is the {fact[2]} that they want."},
    "english": lambda fact: {"text": f"{english(fact)} It is the {fact[2]} that they want."},
    "chinese": lambda fact: {"text": chinese(fact) * 2},
    "dialogues": dialogue,
    "labels": lambda fact: {"text": english(fact), "label": fact[2]},
    "label lists": lambda fact: {"text": english(fact), "labels": [fact[0], fact[2]]},
    "scores": lambda fact: {"text": english(fact), "score": len(fact[2]) / 4},
    "tags": tagged,
    "tags that the encoder reads": lambda fact: {
        "tokens": ["Anna" if fact[0] < "N" else "Mozart", *["likes"] * len(fact[1].split()[1]), "tea" * len(fact[2])],
        "tags": ["B-PER", *["O"] * len(fact[1].split()[1]), "B-FOOD"],
    },
    "questions": lambda fact: {"question": "Who is with the children?", "context": english(fact), "answer": fact[0]},
}
BY_RECIPE = {
    "translation": ("seq2seq", "pairs"),
    "masking": ("bert", "english"),
    "text": ("gpt", "english"),
    "chat": ("gpt", "dialogues"),
    "classify": ("classify", "labels"),
    "tag": ("tag", "tags"),
    "qa": ("qa", "questions"),
}
RUNS = {
    f"{name}, {recipe}": (task, rows, {"recipe": recipe})
    for name, (task, rows) in BY_RECIPE.items()
    for recipe in ("fast", "paper")
} | {
    "forecast": ("forecast", "series", {}),
    "summarization": ("seq2seq", "summaries", {"max_seq_length": 24}),
    "whole words": ("bert", "chinese", {"whole_word_mask": True}),
    "several labels": ("classify", "label lists", {"family": "gpt"}),
    "regression": ("classify", "scores", {"optimizer": "adamw", "warmup_ratio": 0.3}),
    "stream": ("gpt", "english", {"streaming": True, "shuffle_buffer": 40, "tokenizer_type": "char"}),
    "epochs": ("gpt", "english", {"max_steps": None, "num_train_epochs": 4, "max_seq_length": 32}),
    "no limit": ("tag", "tags", {"max_steps": None}),
    "fine-tuned classifier": ("classify", "labels", {"model_name_or_path": ENCODER, "add_tokens": "auto"}),
    "frozen layers": ("tag", "tags that the encoder reads", {"model_name_or_path": ENCODER, "frozen_layers": 1}),
    "fine-tuned translator": ("seq2seq", "pairs", {"model_name_or_path": TRANSLATOR}),
}


def write_data(rows, folder):
    if rows == "series":
        months = [f"{2000 + month // 12}-{month % 12 + 1},{month % 12 + month / 50}" for month in range(200)]
        return write_lines(folder / "series.csv", ["date,sales", *months])
    return write_lines(folder / "rows.jsonl", map(ROWS[rows], draw_facts()))


def observe(name, folder):
    """Train the named run. Returns what is pinned of it, without paths, versions and times."""
    task, rows, options = RUNS[name]
    depth = "encoder_layers=1,decoder_layers=1" if task == "seq2seq" else "num_hidden_layers=2"
    shape = None if "model_name_or_path" in options else f"hidden_size=32,num_attention_heads=2,{depth}"
    options = {"config_overrides": shape, "max_steps": 20, "logging_steps": 1, "precision": "fp32"} | options
    if task in ("classify", "tag"):  # the curves are those of this split
        options["holdout"] = "random"
    metrics = tercet.train(task, train_file=write_data(rows, folder), output_dir=folder / "run", **options)

    def read(file):
        text = (folder / "run" / file).read_text("utf-8")
        return text.replace(str(folder), "FOLDER").replace(str(ROOT), "ROOT")

    log = [json.loads(line) for line in read("log.jsonl").splitlines()][:20]
    unpinned = ("versions", "transformers_version", "auto_map", "custom_pipelines")
    return {
        "run": {key: value for key, value in yaml.safe_load(read("run.yaml")).items() if key not in unpinned},
        "config": {key: value for key, value in json.loads(read("config.json")).items() if key not in unpinned},
        "losses": [round(line["loss"], 6) for line in log],
        "validation_loss": round(metrics["loss"], 6),
        "counts": {key: metrics[key] for key in ("train_examples", "parameters", "skipped", "cut", "repaired")},
        "metric_names": sorted(metrics),
    }


@pytest.mark.parametrize(
    "name", [name if "paper" in name else pytest.param(name, marks=needs_kernels) for name in RUNS]
)
def test_a_run_is_the_pinned_one(name, tmp_path):
    """A later release may add options, fields and metrics. The tolerance allows for another CPU's rounding."""
    found, pinned = observe(name, tmp_path), json.loads(PINNED.read_text("utf-8"))[name]
    for part in ("run", "config", "counts"):
        assert {key: found[part][key] for key in pinned[part]} == pinned[part]
    assert found["losses"] == pytest.approx(pinned["losses"], abs=5e-4)
    assert found["validation_loss"] == pytest.approx(pinned["validation_loss"], abs=5e-4)
    assert set(pinned["metric_names"]) <= set(found["metric_names"])


if __name__ == "__main__":
    lines = []
    for run in RUNS:
        with tempfile.TemporaryDirectory() as scratch:
            lines.append(f"{json.dumps(run)}: {json.dumps(observe(run, Path(scratch)), ensure_ascii=False)}")
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
