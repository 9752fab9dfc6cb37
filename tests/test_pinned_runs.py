"""Each task and recipe resolves to the pinned run.yaml and config, and follows the pinned curve of 20 losses.

Also pinned: what a frozen classifier predicts, and which rows are held out if no validation file is given.

`paper` never changes. After a deliberate change to `fast`, write the pins again: python tests/test_pinned_runs.py
With names as arguments, only those pins are written.
"""

import csv
import json
import random
import sys
import tempfile
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, needs_kernels, write_lines

import tercet

PINNED = ROOT / "tests/pinned_runs.json"
ENCODER = str(ROOT / "tests/format_1/fill-mask")
CHAT = str(ROOT / "tests/format_1/chat")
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


def liking(fact):
    """Spell a fact in words that the small checkpoints know."""
    words = ("Anna", "Mozart", "Berlin", "cats", "rain")
    person, action, place = (
        list(names).index(name) for names, name in zip((PEOPLE, ACTIONS, PLACES), fact, strict=True)
    )
    return f"{words[person]} likes {'tea ' * action}{words[place]}."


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
    "matches": lambda fact: {"query": f"{fact[0]} {fact[1]} what? The {fact[2]}?", "passage": english(fact)},
    "scored pairs": lambda fact: {
        "sentence1": english(fact),
        "sentence2": "Anna is going to the market.",
        "score": (fact[0] == "Anna") + (fact[1] == "is going to") + 2.5 * (fact[2] == "market"),
    },
    "labels that the encoder reads": lambda fact: {"text": liking(fact), "label": fact[2]},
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
NEW_TEXTS = [f"{person} saw the {place} today." for person in PEOPLE for place in PLACES]
AUTO = {"model_name_or_path": "auto", "max_steps": 3, "batch_tokens": 128}  # real checkpoints, so few small steps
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
    "embed, pairs": ("embed", "matches", {}),
    "embed, scored pairs": ("embed", "scored pairs", {}),
    "embed, labels": ("embed", "labels", {}),
    "embed, plain text": ("embed", "english", {}),
    "lora, chat": ("gpt", "dialogues", {"model_name_or_path": CHAT, "lora_r": 4}),
    "lora, translator": ("seq2seq", "pairs", {"model_name_or_path": TRANSLATOR, "lora_r": 4}),
    "lora, classifier": ("classify", "labels that the encoder reads", {"model_name_or_path": ENCODER, "lora_r": 4}),
    "student, classify": ("classify", "labels", {"teacher": "classify, fast"}),
    "student, classify, new texts": ("classify", "labels", {"teacher": "classify, fast", "unlabelled_file": NEW_TEXTS}),
    "student, tag, new texts": ("tag", "tags", {"teacher": "tag, fast", "unlabelled_file": NEW_TEXTS}),
    "auto, classify": ("classify", "labels", AUTO),
    "auto, tag": ("tag", "tags", AUTO),
    "auto, embed": ("embed", "matches", AUTO),
}
SLOW = ("auto, classify", "auto, tag")
FROZEN = {
    "auto, frozen": ("labels", {"model_name_or_path": "auto"}),
    "auto, frozen, many labels": ("label lists", {"model_name_or_path": "auto"}),
    "cross-validated": ("labels that the encoder reads", {"model_name_or_path": ENCODER, "method": "frozen"}),
}
# The task, the number of rows, and the row that holds a given text.
SPLITS = {
    "split, text": ("gpt", 200, lambda number, text: {"text": text}),
    "split, translation": ("seq2seq", 200, lambda number, text: {"source": text, "target": "It is a sign."}),
    "split, embed": ("embed", 200, lambda number, text: {"query": text, "passage": f"It is sign {number}."}),
    "split, tag": ("tag", 200, lambda number, text: {"tokens": ["See", text], "tags": ["O", "B-SIGN"]}),
    "split, classify": ("classify", 200, lambda number, text: {"text": text, "label": "abbbccccccccc"[number % 13]}),
    "split, classify, few rows": ("classify", 24, lambda number, text: {"text": text, "label": "abb"[number % 3]}),
}


def write_data(rows, folder):
    if rows == "series":
        months = [f"{2000 + month // 12}-{month % 12 + 1},{month % 12 + month / 50}" for month in range(200)]
        return write_lines(folder / "series.csv", ["date,sales", *months])
    return write_lines(folder / "rows.jsonl", map(ROWS[rows], draw_facts()))


def small_shape(task):
    depth = "encoder_layers=1,decoder_layers=1" if task == "seq2seq" else "num_hidden_layers=2"
    return f"hidden_size=32,num_attention_heads=2,{depth}"


def read(folder, file):
    text = (folder / "run" / file).read_text("utf-8")
    return text.replace(str(folder), "FOLDER").replace(str(ROOT), "ROOT")


def describe(folder, metrics):
    """Return what is pinned of any finished run, without paths, versions and times."""
    unpinned = ("versions", "transformers_version", "auto_map", "custom_pipelines")
    run, config = yaml.safe_load(read(folder, "run.yaml")), json.loads(read(folder, "config.json"))
    if run["revision"]:  # a Hub commit, which moves with every edit of the model's card
        del run["revision"]
    return {
        "run": {key: value for key, value in run.items() if key not in unpinned},
        "config": {key: value for key, value in config.items() if key not in unpinned},
        "validation_loss": round(metrics["loss"], 6),
        "counts": {key: metrics[key] for key in ("train_examples", "parameters", "skipped", "cut", "repaired")},
        "metric_names": sorted(metrics),
    }


def observe(name, folder):
    """Train the named run, and first the one that is its teacher."""
    task, rows, options = RUNS[name]
    shape = None if options.keys() & {"model_name_or_path", "teacher"} else small_shape(task)
    options = {"config_overrides": shape, "max_steps": 20, "logging_steps": 1, "precision": "fp32"} | options
    if task in ("classify", "tag"):  # the curves are those of this split
        options["holdout"] = "random"
    if "teacher" in options:
        (folder / "teacher").mkdir()
        observe(options["teacher"], folder / "teacher")
        options["teacher"] = folder / "teacher/run"
    if "unlabelled_file" in options:
        options["unlabelled_file"] = write_lines(folder / "new.txt", options["unlabelled_file"])
    metrics = tercet.train(task, train_file=write_data(rows, folder), output_dir=folder / "run", **options)
    log = [json.loads(line) for line in read(folder, "log.jsonl").splitlines()][: options["max_steps"] or 20]
    return describe(folder, metrics) | {"losses": [round(line["loss"], 6) for line in log]}


def observe_frozen(name, folder):
    """Fit the named classifier. Its loss and its errors are those of the folds, so they pin the folds too."""
    rows, options = FROZEN[name]
    facts = list(dict.fromkeys(draw_facts()))
    data = write_lines(folder / "rows.jsonl", map(ROWS[rows], facts[:40]))
    metrics = tercet.train("classify", train_file=data, output_dir=folder / "run", precision="fp32", **options)
    results = tercet.predict(folder / "run", [ROWS[rows](fact)["text"] for fact in facts[40:48]])
    with (folder / "run/errors.csv").open(encoding="utf-8-sig", newline="") as file:
        errors = sorted([row["text"], row["predicted_label"]] for row in csv.DictReader(file))
    scores = ("accuracy", "f1", "steps", "validation_examples", "cross_validated")
    return describe(folder, metrics) | {
        "scores": {key: metrics[key] for key in scores if key in metrics},
        "errors": errors,
        "labels": [result.get("label", result.get("labels")) for result in results],
        "probabilities": [round(score, 6) for result in results for _, score in sorted(result["scores"].items())],
    }


def observe_split(name, folder):
    """Give each row a character of its own. The tokenizer learns from the training rows, so it lacks the others'."""
    task, count, make_row = SPLITS[name]
    signs = [chr(ord("一") + number) for number in range(count)]
    data = write_lines(folder / "rows.jsonl", [make_row(n, f"The sign {sign * 5}") for n, sign in enumerate(signs)])
    options = {"config_overrides": small_shape(task), "tokenizer_type": "char", "max_steps": 1}
    metrics = tercet.train(task, train_file=data, output_dir=folder / "run", precision="fp32", **options)
    known = "".join(json.loads(read(folder, "tokenizer.json"))["model"]["vocab"])
    held_out = [number for number, sign in enumerate(signs) if sign not in known]
    assert len(held_out) == metrics["validation_examples"] == count - metrics["train_examples"]
    return {"held_out": held_out}


def read_pins():
    return json.loads(PINNED.read_text("utf-8"))


def marked(name):
    marks = [] if "paper" in name else [needs_kernels]
    return pytest.param(name, marks=[*marks, pytest.mark.slow] if name in SLOW else marks)


def check_description(found, pinned):
    """A later release may add options, fields and metrics. The tolerance allows for another CPU's rounding."""
    for part in ("run", "config", "counts"):
        assert {key: found[part][key] for key in pinned[part]} == pinned[part]
    assert found["validation_loss"] == pytest.approx(pinned["validation_loss"], abs=5e-4)
    assert set(pinned["metric_names"]) <= set(found["metric_names"])


@pytest.mark.parametrize("name", list(map(marked, RUNS)))
def test_a_run_is_the_pinned_one(name, tmp_path):
    found, pinned = observe(name, tmp_path), read_pins()[name]
    check_description(found, pinned)
    assert found["losses"] == pytest.approx(pinned["losses"], abs=5e-4)


@pytest.mark.parametrize("name", list(map(marked, FROZEN)))
def test_a_frozen_classifier_is_the_pinned_one(name, tmp_path):
    found, pinned = observe_frozen(name, tmp_path), read_pins()[name]
    check_description(found, pinned)
    assert found["scores"] == pytest.approx(pinned["scores"])
    assert (found["errors"], found["labels"]) == (pinned["errors"], pinned["labels"])
    assert found["probabilities"] == pytest.approx(pinned["probabilities"], abs=5e-3)  # L-BFGS stops at a tolerance


@pytest.mark.parametrize("name", SPLITS)
def test_the_pinned_rows_are_held_out(name, tmp_path):
    assert observe_split(name, tmp_path) == read_pins()[name]


OBSERVERS = dict.fromkeys(RUNS, observe) | dict.fromkeys(FROZEN, observe_frozen) | dict.fromkeys(SPLITS, observe_split)

if __name__ == "__main__":
    pins = read_pins() if sys.argv[1:] else {}
    for run in sys.argv[1:] or OBSERVERS:
        with tempfile.TemporaryDirectory() as scratch:
            pins[run] = OBSERVERS[run](run, Path(scratch))
    lines = [f"{json.dumps(run)}: {json.dumps(pins[run], ensure_ascii=False)}" for run in OBSERVERS if run in pins]
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
