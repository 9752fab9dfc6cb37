"""A run never delivers less than it started from, and is judged on examples that it has not seen."""

import json
import random
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
import yaml
from every_task import KINDS, TEXTS
from helpers import SMALL, close, prepared_run, sentences
from safetensors.torch import load_file
from transformers import AutoModelForSequenceClassification

import tercet
from tercet.data.corpus.scan import SEEN_IN_TRAINING
from tercet.tasks.needs import Validation
from tercet.training import scoring
from tercet.training.run import choose_method

ROWS = [{"text": f"{' '.join(words)} {n}.", "label": words[1]} for n, words in enumerate(sentences(300))]
RUINOUS = {"learning_rate": 1.0, "warmup_steps": 0, "max_steps": 3}


def weights_of(folder):
    return {name.removeprefix("model."): one for name, one in load_file(f"{folder}/model.safetensors").items()}


def labels_of(folder):
    return list(json.loads((folder / "config.json").read_text())["id2label"].values())


# The start is a candidate


@pytest.fixture(scope="module")
def starts(bert, gpt, translator, files, tmp_path_factory):
    """For each task, a model that can do it, and data for it."""
    folder = tmp_path_factory.mktemp("starts")
    data = {
        "classify": ROWS,
        "tag": [{"tokens": words, "tags": ["O", "B-ANIMAL", "O", "O"]} for words in sentences(200)],
        "qa": [{"question": "cat or dog", "context": row["text"], "answer": row["label"]} for row in ROWS],
        "embed": [{"question": row["text"], "answer": row["text"] + " here"} for row in ROWS],
    }
    for task, rows in data.items():
        options = {"model_name_or_path": bert.folder, "learning_rate": 3e-3, "max_steps": 12}
        tercet.train(task, train_file=rows, output_dir=folder / task, **options)
    pretrained = {"bert": (bert.folder, files.text), "gpt": (gpt.folder, files.text)}
    return pretrained | {"seq2seq": (translator.folder, files.pairs)} | {t: (folder / t, data[t]) for t in data}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "options"),
    [*((task, {}) for task in ("seq2seq", "bert", "gpt", "classify", "tag", "qa", "embed")), ("gpt", {"lora_r": 2})],
)
def test_a_fine_tune_that_does_harm_delivers_its_start(task, options, starts, tmp_path):
    start, data = starts[task]
    metrics = tercet.train(task, train_file=data, model_name_or_path=start, output_dir=tmp_path, **RUINOUS, **options)
    close(weights_of(tmp_path), weights_of(start), 0)
    assert (metrics["steps"], metrics["best_step"], metrics["loss"]) == (3, 0, metrics["loss_before"])
    assert "has the starting model's weights" in metrics["warning"]
    assert "No step beat the starting model" in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize("task", ["classify", "qa"])
def test_the_start_is_still_a_candidate_after_resuming(task, starts, tmp_path, monkeypatch):
    start, data = starts[task]
    tercet.train(task, train_file=data, model_name_or_path=start, output_dir=tmp_path, **RUINOUS)
    if task == "qa":  # every model now ranks above the start, so only the answers can keep it
        monkeypatch.setattr(scoring, "rank", lambda evaluator, metrics: -metrics.get("best_step", -1))
    metrics = tercet.train(task, train_file=data, output_dir=tmp_path, resume_from_checkpoint="latest", max_steps=5)
    assert (metrics["resumed_from_step"], metrics["best_step"]) == (3, 0)
    close(weights_of(tmp_path), weights_of(start), 0)


@pytest.mark.parametrize(("mended", "broken", "best_step"), [(1, 0, 0), (5, 4, 0), (5, 0, 1)])
def test_a_reader_gives_way_only_to_a_clear_gain(mended, broken, best_step, starts):
    start, data = starts["qa"]
    run = prepared_run("qa", train_file=data[:100], validation_file=data[100:130], model_name_or_path=start)
    scorer = scoring.Scorer(run)

    def with_wrong(rows):
        answers = ["" if row in rows else record.answers[0] for row, record in enumerate(scorer.records)]
        return Validation({"loss": 1.0} | run.evaluator.score(scorer.records, answers), answers)

    scorer.consider(run.model, 0, with_wrong(range(10)))
    scorer.record_start(with_wrong(range(10)))
    scorer.consider(run.model, 1, with_wrong(range(mended, 10 + broken)))
    assert scorer.best.metrics["best_step"] == best_step


def test_a_random_head_is_no_candidate(bert, tmp_path):
    metrics = tercet.train("classify", train_file=ROWS, model_name_or_path=bert.folder, output_dir=tmp_path, **RUINOUS)
    assert metrics["best_step"] == 3 and "start" not in metrics["baselines"]


# Labels that the start knows


@pytest.mark.parametrize("as_object", [False, True])
def test_a_head_keeps_its_rows_when_the_labels_come_in_another_order(as_object, starts, tmp_path):
    start = shutil.copytree(starts["classify"][0], tmp_path / "start")
    model = AutoModelForSequenceClassification.from_pretrained(start, id2label={0: "DOG", 1: "BIRD", 2: "CAT"})
    del model.config.tercet_task  # as in a model from elsewhere
    model.save_pretrained(start)
    rows = model.classifier.weight.detach().clone()
    given = {"model": model} if as_object else {"model_name_or_path": start}
    tercet.train("classify", train_file=ROWS, output_dir=tmp_path / "run", **given, max_steps=1, learning_rate=1e-9)
    assert labels_of(tmp_path / "run") == ["bird", "cat", "dog"]
    close(weights_of(tmp_path / "run")["classifier.weight"], rows[[1, 2, 0]])


def test_named_labels_keep_the_numbers_that_they_have_in_the_file(tmp_path):
    rows = [row | {"label": int(row["label"] == "cat")} for row in ROWS]
    options = {"label_names": "other,cat", "config_overrides": SMALL, "max_steps": 1}
    tercet.train("classify", train_file=rows, output_dir=tmp_path, **options)
    assert labels_of(tmp_path) == ["other", "cat"]


def test_a_continued_tagger_keeps_the_types_that_the_new_data_lacks(bert, tmp_path):
    both = [{"tokens": words, "tags": ["B-COLOUR", "B-ANIMAL", "O", "O"]} for words in sentences(200)]
    options = {"learning_rate": 3e-3, "max_steps": 30, "model_name_or_path": bert.folder}
    tercet.train("tag", train_file=both, output_dir=tmp_path / "a", **options)
    new = [{"tokens": words[1:], "tags": ["B-ANIMAL", "O", "B-ADVERB"]} for words in sentences(50)]
    tercet.train("tag", train_file=new, output_dir=tmp_path / "b", model_name_or_path=tmp_path / "a", max_steps=1)
    assert labels_of(tmp_path / "b") == [*labels_of(tmp_path / "a"), "B-ADVERB", "I-ADVERB"]
    (found,) = tercet.predict(tmp_path / "b", ["red cat runs today"])
    assert [entity["entity_group"] for entity in found["entities"]] == ["COLOUR", "ANIMAL"]


# Continuing a frozen classifier

TOPICS = {
    "food": ["pizza", "soup", "bread", "cheese", "rice", "noodles", "salad", "cake"],
    "sport": ["tennis", "football", "golf", "rugby", "hockey", "swimming", "boxing", "baseball"],
    "weather": ["rain", "snow", "wind", "fog", "storm", "sunshine", "thunder", "frost"],
    "music": ["piano", "guitar", "violin", "jazz", "opera", "drums", "choir", "flute"],
}
FRAMES = ["I was thinking about the {} today.", "Have you heard of the {}?", "We talked about the {} for an hour."]


def topics(labels, first, last):
    words = [(word, label) for label in labels.split() for word in TOPICS[label][first:last]]
    return [{"text": frame.format(word), "label": label} for word, label in words for frame in FRAMES]


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frozen")
    options = {"model_name_or_path": "sentence-transformers/all-MiniLM-L6-v2", "method": "frozen"}
    tercet.train("classify", train_file=topics("food sport weather", 0, 4), output_dir=folder, **options)
    return folder


@pytest.mark.slow
def test_a_frozen_classifier_stays_frozen_and_keeps_the_labels_that_new_rows_lack(frozen, tmp_path):
    new = topics("food", 4, 6) + topics("music", 0, 4)
    metrics = tercet.train("classify", train_file=new, model_name_or_path=frozen, output_dir=tmp_path, max_minutes=1)
    assert (yaml.safe_load((tmp_path / "run.yaml").read_text())["method"], metrics["steps"]) == ("frozen", 0)
    assert labels_of(tmp_path) == ["food", "sport", "weather", "music"]
    assert metrics["f1"] > metrics["baselines"]["start"]["f1"] and metrics["earlier_examples"] == 36
    assert tercet.evaluate(tmp_path, topics("food sport weather music", 6, 8))["accuracy"] > 0.85


@pytest.mark.slow
def test_rows_that_the_earlier_head_has_seen_do_not_flatter_the_figures(frozen, tmp_path):
    """Labels that mean nothing can be learnt by heart, but not predicted."""
    labels = random.Random(0).choices("ab", k=48)
    rows = [row | {"label": label} for row, label in zip(topics("food sport", 0, 8), labels, strict=True)]
    options = {"train_file": rows, "method": "frozen"}
    first = tercet.train("classify", model_name_or_path=frozen, output_dir=tmp_path / "a", **options)
    again = tercet.train("classify", model_name_or_path=tmp_path / "a", output_dir=tmp_path / "b", **options)
    assert labels_of(tmp_path / "a") == ["a", "b"]
    assert again["accuracy"] == first["accuracy"] < tercet.evaluate(tmp_path / "a", rows)["accuracy"]


@pytest.mark.slow
def test_wrong_rows_do_not_make_a_frozen_classifier_worse(frozen, tmp_path):
    wrong = [row | {"label": "sport" if row["label"] == "food" else "food"} for row in topics("food sport", 0, 8)]
    right = [row | {"text": row["text"] + "!"} for row in topics("weather food sport", 4, 8)]
    files = {"train_file": wrong + topics("weather", 0, 2), "validation_file": right}
    metrics = tercet.train("classify", model_name_or_path=frozen, output_dir=tmp_path, balance=False, **files)
    close(weights_of(tmp_path), weights_of(frozen), 0)
    assert "has the starting model's weights" in metrics["warning"]


def test_a_frozen_classifier_that_must_take_steps_fits_its_head_first(frozen):
    run = prepared_run("classify", train_file=topics("food music", 0, 8), model_name_or_path=frozen, max_steps=5)
    assert run.run.task.options.method == "head_first"
    replace(choose_method(run, ()), then=SimpleNamespace(train=lambda run: None)).train(run)
    results = tercet.predict(run.model, ["a trumpet solo", "heavy rain"], tokenizer=run.processor.tokenizer)
    assert [result["label"] for result in results] == ["music", "weather"]


# Validation examples that are in the training data


@pytest.mark.slow
def test_the_best_step_and_the_figures_come_from_unseen_rows(tmp_path):
    """The seen rows get better with each step. The unseen ones have other labels, and get worse."""
    unseen = [{"text": row["text"] + "!", "label": "cat" if row["label"] == "dog" else "dog"} for row in ROWS[:10]]
    options = {"train_file": ROWS, "config_overrides": SMALL, "max_steps": 40, "eval_steps": 2}
    mixed = tercet.train("classify", validation_file=ROWS[:50] + unseen, output_dir=tmp_path / "a", **options)
    alone = tercet.train("classify", validation_file=unseen, output_dir=tmp_path / "b", **options)
    assert mixed["skipped"] == {SEEN_IN_TRAINING: 50}
    for name in ("validation_examples", "best_step", "accuracy", "loss", "baselines"):
        assert mixed[name] == alone[name]
    assert "from 10 examples" in (tmp_path / "a/README.md").read_text()


def test_a_part_of_the_training_data_gives_way_to_a_held_out_split(tmp_path):
    options = {"train_file": ROWS, "validation_file": ROWS[:20], "output_dir": tmp_path}
    metrics = tercet.train("classify", config_overrides=SMALL, max_steps=1, **options)
    assert metrics["train_examples"] + metrics["validation_examples"] == 300
    resumed = tercet.train("classify", resume_from_checkpoint="latest", max_steps=2, **options)
    assert (resumed["resumed_from_step"], resumed["train_examples"]) == (1, metrics["train_examples"])


def test_figures_from_the_training_data_itself_are_marked_and_not_claimed_in_the_card(tmp_path):
    rows = list(map(KINDS["text-classification"][1], TEXTS))
    options = {"config_overrides": SMALL, "max_steps": 1}
    metrics = tercet.train("classify", train_file=rows, validation_file=rows, output_dir=tmp_path, **options)
    assert metrics["validated_on_training_data"] and metrics["train_examples"] == 64
    card = (tmp_path / "README.md").read_text()
    assert "64 training examples, not from new data" in card and "model-index" not in card


# Embedding models


def test_a_trained_embedder_gets_a_low_rate_also_under_a_time_limit(starts, bert):
    start, pairs = starts["embed"]
    rates = [
        prepared_run("embed", train_file=pairs, model_name_or_path=model, max_minutes=1e-4).run.hyper.learning_rate
        for model in (start, bert.folder)
    ]
    assert rates == pytest.approx([2e-5 * 384 / 32, 5e-5 * 768 / 32])


def test_auto_keeps_all_layers_of_a_trained_embedder():
    pairs = [
        {"a": text, "b": text + " Yes.", "score": len(text) / 7}
        for text in (one["text"] for one in topics("food sport", 0, 8))
    ]
    run = prepared_run("embed", train_file=pairs, model_name_or_path="auto", languages="en", max_minutes=1e-6)
    assert run.run.spec.options.keep_layers is None and run.run.hyper.frozen_layers
