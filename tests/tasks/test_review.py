"""Tests which rows a classifier says to trust: `needs_review`, `unfamiliar`, `--fast` and `--explain`."""

import csv
import json
import random
import shutil

import numpy as np
import pytest
import torch
from helpers import SMALL, write_lines
from safetensors.numpy import load_file
from sklearn.metrics.pairwise import cosine_similarity

import tercet
from tercet.architectures.loading import load
from tercet.tasks.classification.evidence import find_evidence
from tercet.tasks.classification.familiarity import find_centroids
from tercet.tasks.classification.trust import review_at

TOPICS = {
    "refund": ["refund", "money", "charged", "invoice"],
    "shipping": ["parcel", "courier", "delayed", "tracking"],
    "account": ["password", "login", "locked", "username"],
}
FILLERS = ["please", "help", "with", "my", "the", "order", "today", "again", "thanks", "hello", "still", "why", "is"]
FILLERS += ["it", "now"]
OFF_TOPIC = ["asdfgh", "recommend a good film for grandma", "123456"]


def tickets(count, seed):
    """A fifth of the tickets name no topic, so their labels can only be guessed."""
    generator, rows = random.Random(seed), []
    for _ in range(count):
        label, words = generator.choice(list(TOPICS)), generator.sample(FILLERS, 6)
        if generator.random() > 0.2:
            words.insert(generator.randrange(6), generator.choice(TOPICS[label]))
        rows.append({"text": " ".join(words), "label": label})
    return rows


def train(folder, rows, **options):
    options = {"config_overrides": SMALL, "max_steps": 60, "tokenizer_type": "bpe"} | options
    return tercet.train("classify", train_file=rows, output_dir=folder, **options)


NEW = tickets(1000, seed=1)
TEXTS = [row["text"] for row in NEW]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tickets")
    train(folder, tickets(2000, seed=0))
    return folder


def passing(results):
    """Return the share of the new rows that need no review, and their accuracy."""
    right = [one["label"] == row["label"] for one, row in zip(results, NEW, strict=True) if not one["needs_review"]]
    return len(right) / len(NEW), np.mean(right)


@pytest.mark.parametrize("fast", [False, True])
def test_the_rows_that_pass_have_the_wanted_accuracy(model, fast):
    results = tercet.predict(model, TEXTS, fast=fast)
    share, accuracy = passing(results)
    assert 0.7 < share < 0.9 and accuracy >= 0.94
    assert np.mean([one["label"] == row["label"] for one, row in zip(results, NEW, strict=True)]) < 0.9
    assert passing(tercet.predict(model, TEXTS, fast=fast, target_accuracy=0.7))[0] > 0.94
    assert np.mean([one["unfamiliar"] for one in results]) <= 0.05


def test_the_metrics_have_the_threshold_that_predict_uses(model):
    reviews = json.loads((model / "metrics.json").read_text())["review"]
    (review,) = (one for one in reviews if one["target_accuracy"] == 0.95)
    results = tercet.predict(model, TEXTS)
    expected = [one["unfamiliar"] or one["score"] < review["threshold"] for one in results]
    assert [one["needs_review"] for one in results] == expected
    assert review["share"] == pytest.approx(passing(results)[0], abs=0.06)


@pytest.mark.parametrize("rows", [100, 400, 2000])
def test_a_threshold_seldom_breaks_its_promise(rows):
    """With calibrated scores that are uniform above 0.6, the true accuracy above a threshold is known."""
    generator, true_accuracies = np.random.default_rng(0), []
    for _ in range(300):
        scores = generator.uniform(0.6, 1, rows)
        review = review_at(np.stack([scores, generator.random(rows) < scores], 1), 0.95)
        true_accuracies.append((1 + (review["threshold"] or 1)) / 2)
    assert np.mean(np.array(true_accuracies) < 0.94) < 0.05
    assert rows < 2000 or np.median(true_accuracies) < 0.97


def test_equal_scores_pass_together():
    outcomes = np.array([[0.9, 1]] * 200 + [[0.9, 0]] * 50)
    assert review_at(outcomes, 0.95)["threshold"] is None


@pytest.mark.parametrize("fast", [False, True])
def test_strange_and_empty_texts_never_pass(model, fast):
    results = tercet.predict(model, [*OFF_TOPIC, "", *TEXTS[:5]], target_accuracy=0.5, fast=fast)
    assert [(one["unfamiliar"], one["needs_review"]) for one in results[:4]] == [(True, True)] * 4


def test_with_few_labels_every_row_needs_review(cli, tmp_path):
    assert not any(one["share"] for one in train(tmp_path, tickets(60, seed=0), max_steps=5)["review"][2:])
    run = cli("predict", tmp_path, stdin="\n".join(TEXTS[:20]))
    assert "too few labels to promise an accuracy of 95%" in run.err
    assert all(json.loads(line)["needs_review"] for line in run.out.splitlines())


def test_validating_on_the_training_rows_promises_nothing(tmp_path):
    rows = tickets(300, seed=0)
    assert not any(one["share"] for one in train(tmp_path, rows, validation_file=rows, max_steps=20)["review"])


@pytest.mark.slow
def test_several_labels_must_all_be_right(tmp_path):
    def with_lists(rows):
        return [
            {"text": row["text"], "labels": [row["label"], *["polite"] * ("please" in row["text"])]} for row in rows
        ]

    train(tmp_path, with_lists(tickets(2000, seed=0)))
    pairs = zip(tercet.predict(tmp_path, TEXTS), with_lists(NEW), strict=True)
    right = [set(one["labels"]) == set(row["labels"]) for one, row in pairs if not one["needs_review"]]
    assert len(right) > 600 and np.mean(right) >= 0.94


def test_a_number_needs_review_only_if_its_text_is_unfamiliar(tmp_path):
    rows = [{"text": row["text"], "score": len(row["label"]) / 4} for row in tickets(500, seed=0)]
    assert "review" not in train(tmp_path, rows, max_steps=10)
    results = tercet.predict(tmp_path, ["asdfgh", rows[0]["text"]], explain=True)
    assert [(one["needs_review"], one["unfamiliar"]) for one in results] == [(True, True), (False, False)]
    with pytest.raises(tercet.TercetError, match="predicts a number"):
        tercet.predict(tmp_path, TEXTS[:1], target_accuracy=0.9)


def test_the_measurements_follow_the_weights_that_they_are_of(model, tmp_path):
    expected = tercet.predict(model, TEXTS[:50])
    loaded, tokenizer = load(model)
    loaded.save_pretrained(tmp_path / "saved")
    tercet.convert(model, tmp_path / "converted", to="tercet")
    for copy in (loaded, tmp_path / "saved", tmp_path / "converted"):
        assert tercet.predict(copy, TEXTS[:50], tokenizer=tokenizer) == expected

    with torch.no_grad():
        loaded.classifier.weight.mul_(1.1)
    loaded.save_pretrained(tmp_path / "saved")
    for changed in (loaded, tmp_path / "saved"):
        assert list(tercet.predict(changed, TEXTS[:1], tokenizer=tokenizer)[0]) == ["label", "score", "scores"]
        with pytest.raises(tercet.TercetError, match="no such measurements"):
            tercet.predict(changed, TEXTS[:1], tokenizer=tokenizer, target_accuracy=0.9)


def test_damaged_measurements_are_named_and_not_used(model, cli, tmp_path):
    (shutil.copytree(model, tmp_path / "copy") / "trust.safetensors").write_text("cut off")
    run = cli("predict", tmp_path / "copy", stdin=TEXTS[0])
    assert "trust.safetensors" in run.err and "needs_review" not in run.out


@pytest.mark.parametrize("accuracy", [0, 1, 95, float("nan"), "high"])
def test_an_accuracy_is_between_0_and_1(model, accuracy):
    with pytest.raises(tercet.TercetError, match="between 0 and 1"):
        tercet.predict(model, TEXTS[:1], target_accuracy=accuracy)


def test_no_centroid_is_the_vector_of_one_text(model):
    vectors = np.random.default_rng(0).normal(size=(120, 300))
    assert cosine_similarity(find_centroids(vectors, np.arange(120) % 50), vectors).max() < 0.75
    assert len(load_file(model / "trust.safetensors")["centroids"]) <= 400 / 6


def test_fast_lets_the_encoder_read_few_texts_and_says_what_it_costs(model, cli):
    loaded, _ = load(model)
    read = []
    loaded.classifier.register_forward_hook(lambda module, inputs, output: read.append(len(output)))
    results = tercet.predict(loaded, TEXTS, fast=True)
    assert sum(read) < len(TEXTS) / 4
    fast, full = (
        np.mean([one["label"] == row["label"] for one, row in zip(own, NEW, strict=True)])
        for own in (results, tercet.predict(model, TEXTS))
    )
    assert fast > full - 0.01
    assert "the n-gram part answers" in cli("predict", model, "--fast", stdin=TEXTS[0]).err


def test_a_table_gets_a_column_for_each_remark(model, cli, tmp_path):
    path = write_lines(tmp_path / "new.csv", ["id,text", "1,please help my parcel is still now", "2,"])
    cli("predict", model, "--input", path, "--output", tmp_path / "out.csv", "--explain")
    header, first, second = csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert header[2:] == ["predicted_label", "predicted_score", "needs_review", "unfamiliar", "evidence"]
    assert (first[2], first[6].split(",")[0], second[2:]) == ("shipping", "parcel", ["", "", "true", "true", ""])


@pytest.mark.parametrize("fast", [False, True])
def test_removing_the_evidence_moves_the_score_more_than_removing_other_words(model, fast):
    texts = [text for text in TEXTS[:25] if len(text.split()) == 7]
    model, tokenizer = load(model)
    for text, result in zip(texts, tercet.predict(model, texts, explain=True, fast=fast), strict=True):
        words = text.split()
        rest = tercet.predict(model, [" ".join(words[:at] + words[at + 1 :]) for at in range(7)], tokenizer=tokenizer)
        scores = {word: one["scores"][result["label"]] for word, one in zip(words, rest, strict=True)}
        assert result["evidence"][0] in TOPICS[result["label"]]
        assert scores.pop(result["evidence"][0]) < min(scores.values()) - 0.2


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["房间很干净，可是被子潮湿。"], "潮湿"),
        (["Sorry, it doesn't work!"], "doesn't"),
        (["a question", "an answer"], "answer"),
        (["word " * 30 + "naïve " + "word " * 33], "naïve"),
    ],
)
def test_evidence_is_whole_words_at_a_bounded_cost(texts, expected):
    copies = []

    def effects(shortened):
        copies.extend(shortened)
        return np.array([float(expected not in " ".join(own)) for own in shortened])

    assert find_evidence(texts, effects) == [expected]
    assert len(copies) <= 28


def test_a_text_without_words_has_no_evidence(model):
    assert tercet.predict(model, ["?!", *TEXTS[:2]], explain=True)[0]["evidence"] == []


def test_a_new_label_is_a_miss_and_is_named(model, cli, tmp_path):
    known = [row for row in NEW if len(row["text"].split()) == 7][:30]
    path = write_lines(tmp_path / "a.jsonl", known + [row | {"label": "Fraud"} for row in NEW[-10:]])
    run = cli("evaluate", model, "--validation_file", path)
    metrics = json.loads(run.out)
    assert (metrics["examples"], metrics["accuracy"], metrics["new_labels"]) == (40, 0.75, {"Fraud": 10})
    assert "'Fraud' (10)" in run.err

    metrics = train(tmp_path / "again", tickets(200, seed=0), validation_file=path, max_steps=5)
    assert metrics["validation_examples"] == 40 and metrics["accuracy"] <= 0.75


def test_a_new_label_among_several_is_a_miss(tmp_path):
    rows = [{"text": row["text"], "labels": [row["label"], "any"]} for row in tickets(200, seed=0)]
    train(tmp_path, rows, max_steps=20)
    assert tercet.evaluate(tmp_path, rows)["accuracy"] > 0.5
    assert tercet.evaluate(tmp_path, [row | {"labels": [*row["labels"], "new"]} for row in rows])["accuracy"] == 0
