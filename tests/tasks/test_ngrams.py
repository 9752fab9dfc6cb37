"""A classifier's n-gram part, the calibration, and the baselines of character n-grams."""

import json
import math
import random
import shutil
import time

import numpy as np
import pytest
import torch
from helpers import SMALL, close
from scipy import sparse
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC
from transformers import AutoModelForSequenceClassification, AutoTokenizer, pipeline

import tercet
from tercet.configuration.heads import REGRESSION, SINGLE_LABEL
from tercet.modeling.backbone.ngram_part import NgramPart, ngram_keys
from tercet.tasks.classification import linear_models, ngram_fitting
from tercet.tasks.classification.calibration import Prior, fit_blend
from tercet.tasks.classification.finisher import encoder_has_a_say
from tercet.training.methods import distillation
from tercet.training.run import run_request
from tercet.training.setup.request import parse_request

FILLER = ["the", "a", "very", "quite", "room", "food", "day", "was", "is", "and", "so", "here"]
CUES = {"good": ["fine", "not bad"], "bad": ["bad", "not fine"], "odd": ["strange", "weird"], "late": ["slow", "delay"]}
USELESS_ENCODER = {"config_overrides": SMALL, "max_steps": 1, "precision": "fp32"}


def reviews(count, labels=("good", "bad"), seed=0):
    """Make rows whose label shows only in a word or in a pair of words."""
    generator = random.Random(seed)
    rows = []
    for index in range(count):
        label = labels[index % len(labels)]
        before, after = (generator.choices(FILLER, k=generator.randint(3, 4)) for _ in range(2))
        rows.append({"text": " ".join([*before, generator.choice(CUES[label]), *after]), "label": label})
    return rows


def accuracy(folder, rows):
    results = tercet.predict(folder, [row["text"] for row in rows])
    return np.mean([result["label"] == row["label"] for result, row in zip(results, rows, strict=True)])


@pytest.fixture(scope="module")
def blended(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blended")
    tercet.train("classify", train_file=reviews(240, ("good", "bad", "odd")), output_dir=folder, **USELESS_ENCODER)
    return folder


@pytest.mark.parametrize("width", [5, 2])
def test_the_part_sums_each_different_ngram_once_whatever_the_padding(width):
    ids = [7, 8, 7, 8, 0, 9]
    grams = {tuple(ids[start : start + size]) for size in (1, 2, 3) for start in range(len(ids) - size + 1)}
    key_of = {one: int(ngram_keys(torch.tensor([one]), torch.tensor(True))[0, -1, len(one) - 1]) for one in grams}
    keys = [0, *sorted(key_of[one] for one in grams if one != (8, 7))]
    torch.manual_seed(0)
    part = NgramPart([len(keys), width], 5).eval()
    part.keys.copy_(torch.tensor(keys))
    part.weight[1:].normal_()
    table = part.weight
    if width < 5:
        table = torch.zeros(len(keys), 5).scatter_add(1, part.columns.random_(5).long(), part.weight)
    expected = table.sum(0) / math.sqrt(len(grams))
    batch = torch.tensor([[*ids, 8, 8], [8, 8, *ids]])
    mask = torch.tensor([[1] * 6 + [0, 0], [0, 0] + [1] * 6])
    close(part(batch, mask), expected.expand(2, -1))
    shares = part.contributions(batch, mask)
    close(shares.sum(1), expected.expand(2, -1))
    assert not shares[mask == 0].any()


def test_a_useless_encoder_does_not_spoil_the_ngrams(blended):
    metrics = json.loads((blended / "metrics.json").read_text())
    assert metrics["uses_ngrams"] and metrics["parts"]["encoder"]["accuracy"] < 0.7
    assert metrics["accuracy"] >= max(metrics["baselines"][name]["accuracy"] for name in ("tfidf", "nbsvm"))
    assert metrics["ngram_examples"] == 240 > metrics["train_examples"]
    assert accuracy(blended, reviews(90, ("good", "bad", "odd"), seed=1)) > 0.95


def test_the_pipeline_gives_the_scores_of_predict_with_either_padding(blended):
    texts = [row["text"] for row in reviews(6, seed=2)]
    expected = [result["score"] for result in tercet.predict(blended, texts)]
    for side in ("left", "right"):
        tokenizer = AutoTokenizer.from_pretrained(blended, padding_side=side)
        found = pipeline("text-classification", str(blended), tokenizer=tokenizer)(texts, batch_size=6)
        assert [result["score"] for result in found] == pytest.approx(expected, abs=1e-4)
    assert (blended / "tercet_ngram_part.py").exists()


def test_the_part_is_off_in_training(blended):
    model = AutoModelForSequenceClassification.from_pretrained(blended)
    batch = AutoTokenizer.from_pretrained(blended)("the food was not bad", return_tensors="pt")
    whole = model(**batch).logits
    model.ngrams.train()
    alone = model(**batch).logits
    model.ngrams = None
    assert alone.equal(model(**batch).logits) and not alone.allclose(whole)


def test_inspect_measures_the_encoder_and_leaves_the_part_in_place(blended):
    model = AutoModelForSequenceClassification.from_pretrained(blended)
    report = tercet.inspect(model, "the food was not bad", tokenizer=AutoTokenizer.from_pretrained(blended))
    assert report.scores["self"]["removal"].any() and model.ngrams is not None and model.config.ngram_shape


def test_labels_that_the_texts_do_not_tell_get_no_sure_scores(tmp_path):
    generator = random.Random(0)
    rows = [row | {"label": generator.choice("ab")} for row in reviews(200)]
    metrics = tercet.train("classify", train_file=rows, output_dir=tmp_path, **USELESS_ENCODER)
    assert metrics["accuracy"] < 0.7 and metrics["loss"] == pytest.approx(math.log(2), abs=0.08)
    assert np.mean([one["score"] for one in tercet.predict(tmp_path, [r["text"] for r in reviews(50, seed=1)])]) < 0.65


def test_the_published_recipe_gets_neither_the_part_nor_calibration(tmp_path):
    metrics = tercet.train("classify", train_file=reviews(100), recipe="paper", output_dir=tmp_path, **USELESS_ENCODER)
    log = map(json.loads, (tmp_path / "log.jsonl").read_text().splitlines())
    assert not metrics["uses_ngrams"]
    assert [pytest.approx(metrics["loss"])] == [line["eval_loss"] for line in log if "eval_loss" in line]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["several labels", "regression", "gpt", "pairs"])
def test_every_kind_of_classifier_gets_the_part(kind, tmp_path):
    change = {
        "several labels": lambda row: row | {"label": [row["label"], *({"room"} & set(row["text"].split()))]},
        "regression": lambda row: row | {"label": 1000.5 + 200 * (row["label"] == "good")},
        "gpt": lambda row: row,
        "pairs": lambda row: {"text": "how was it", "text_pair": row["text"], "label": row["label"]},
    }[kind]
    train, validation = (list(map(change, reviews(count, seed=count))) for count in (300, 60))
    options = USELESS_ENCODER | ({"family": "gpt"} if kind == "gpt" else {})
    metrics = tercet.train("classify", train_file=train, validation_file=validation, output_dir=tmp_path, **options)
    score = "pearson" if kind == "regression" else "f1"
    assert metrics["uses_ngrams"] and metrics["cross_fitted"][score] > 0.85 and metrics.get("mae", 0) < 50
    assert tercet.evaluate(tmp_path, validation_file=validation)["loss"] == pytest.approx(metrics["loss"], rel=1e-3)


@pytest.mark.slow
def test_going_on_keeps_the_old_labels_and_learns_a_new_one_also_after_a_resume(blended, tmp_path):
    options = {
        "train_file": reviews(80, ("good", "late"), seed=3),
        "model_name_or_path": blended,
        "output_dir": tmp_path,
    }
    every_label = reviews(120, tuple(CUES), seed=4)
    tercet.train("classify", max_steps=1, **options)
    assert accuracy(tmp_path, every_label) > 0.9
    tercet.train("classify", max_steps=2, resume_from_checkpoint="latest", **options)
    assert accuracy(tmp_path, every_label) > 0.9


@pytest.mark.slow
def test_stock_classes_take_a_classifier_only_without_its_part(tmp_path):
    rows = reviews(200)
    options = USELESS_ENCODER | {"train_file": rows, "max_steps": 20}
    tercet.train("classify", output_dir=tmp_path / "with", ngrams=True, **options)
    tercet.train("classify", output_dir=tmp_path / "without", ngrams=False, **options)
    assert not (tmp_path / "without/tercet_ngram_part.py").exists()
    with pytest.raises(tercet.TercetError, match=r"n-gram part.*--drop_ngrams.*--to onnx"):
        tercet.convert(tmp_path / "with", tmp_path / "stock", to="transformers")
    tercet.convert(tmp_path / "with", tmp_path / "stock", to="transformers", drop_ngrams=True)
    texts = [row["text"] for row in rows[:4]]
    found = [result["score"] for result in pipeline("text-classification", str(tmp_path / "stock"))(texts)]
    encoder = AutoModelForSequenceClassification.from_pretrained(tmp_path / "with", ngram_shape=None)
    batch = AutoTokenizer.from_pretrained(tmp_path / "with")(texts, padding=True, return_tensors="pt")
    assert found == pytest.approx(encoder(**batch).logits.softmax(1).amax(1).tolist(), abs=1e-4)
    tercet.convert(tmp_path / "without", tmp_path / "plain", to="transformers")


@pytest.mark.slow
@pytest.mark.parametrize("narrow_rows", [False, True])
def test_a_student_without_an_encoder_learns_from_unlabelled_texts_and_runs_in_onnx(
    narrow_rows, blended, tmp_path, monkeypatch
):
    from tercet.export.onnx_int8 import open_graph

    if narrow_rows:
        monkeypatch.setattr(ngram_fitting, "_MIN_WIDTH", 2)
        monkeypatch.setattr(ngram_fitting, "_MAX_WEIGHTS", 600)
    labels = ("good", "bad", "odd")
    validation = reviews(60, labels, seed=5)
    unlabelled = [(row["text"],) for row in reviews(400, labels, seed=6)]
    options = {"train_file": reviews(6, labels), "validation_file": validation, "unlabelled_file": unlabelled}
    student = tmp_path / "student"
    metrics = tercet.train("classify", teacher=blended, keep_layers=0, output_dir=student, **options)
    assert metrics["teacher"]["accuracy"] == accuracy(blended, validation)
    assert metrics["accuracy"] == accuracy(student, validation) > 0.9 > metrics["baselines"]["tfidf"]["accuracy"]
    model = AutoModelForSequenceClassification.from_pretrained(student)
    assert not len(model.model.layers) and (model.ngrams.columns is not None) == narrow_rows
    with pytest.raises(tercet.TercetError, match="has no attention"):
        tercet.inspect(student, "good food")
    batch = AutoTokenizer.from_pretrained(student)(
        [row["text"] for row in validation], padding=True, return_tensors="pt"
    )
    tercet.convert(student, tmp_path / "onnx", to="onnx", quantization="int8")
    close(open_graph(tmp_path / "onnx/model.onnx")(batch)[0], model(**batch).logits.detach(), 1e-4)


def test_after_a_slow_set_up_the_teacher_leaves_its_student_a_third_of_the_limit(blended, tmp_path, monkeypatch):
    given = []
    monkeypatch.setattr(distillation, "slices_within", lambda seconds, *more, **_: given.append(seconds) or ())
    options = {"train_file": reviews(60), "unlabelled_file": [("good food",)], "output_dir": tmp_path}
    request = parse_request("classify", options | {"teacher": blended, "keep_layers": 0, "max_minutes": 10})
    run_request(request, started=time.monotonic() - 200)
    assert 100 < given[-1] < 600 * 2 / 3 - 200 + 24  # a phase may run over by 24 s


def test_a_teacher_that_has_learnt_the_held_out_rows_is_not_scored_on_them(blended, tmp_path):
    teacher = shutil.copytree(blended, tmp_path / "teacher")
    stored = json.loads((teacher / "metrics.json").read_text()) | {"accuracy": 0.123}
    (teacher / "metrics.json").write_text(json.dumps(stored))
    rows = reviews(240, ("good", "bad", "odd"))
    metrics = tercet.train("classify", train_file=rows, teacher=teacher, keep_layers=0, output_dir=tmp_path / "student")
    assert metrics["teacher"]["accuracy"] == 0.123


def test_the_blend_finds_the_weights_that_made_the_labels():
    generator = np.random.default_rng(0)
    first, second, noise = generator.normal(size=(3, 5000, 3)).astype("f4")
    true = 2 * first + 0.5 * second + [0.5, 0, -0.5]
    targets = generator.multinomial(1, softmax(true.astype(float), 1)).astype("f4")
    priors = [Prior(1, 1, least=0)] * 3
    blend = fit_blend([first, second, noise], targets, SINGLE_LABEL, priors, 1.0)
    assert [*blend.factors, *blend.bias] == pytest.approx([2, 0.5, 0, 0.5, 0, -0.5], abs=0.1)
    values = 1e4 + 2 * first[:, :1] + 0.1 * noise[:, :1]
    blend = fit_blend([first[:, :1], second[:, :1]], values, REGRESSION, priors[:2], 1.0)
    assert [*blend.factors, *blend.bias] == pytest.approx([2, 0, 1e4], abs=0.05)


@pytest.mark.parametrize(
    ("rows", "encoder_loss", "blend_gain", "if_pretrained", "if_new"),
    [
        (200, 0.3, 0.05, True, True),
        (200, 0.3, -0.005, True, False),
        (200, 0.3, -0.05, False, False),
        (200, 0.69, 0.05, False, False),
        (60, 0.3, -0.05, True, False),
        (60, 0.69, 0.05, True, False),
        (60, 0.7, 0.05, False, False),
    ],
)
def test_where_few_rows_cannot_tell_only_a_pretrained_encoder_has_a_say(
    rows, encoder_loss, blend_gain, if_pretrained, if_new
):
    noise = np.tile([0.1, -0.1], rows // 2)
    losses = {"encoder": encoder_loss + noise, "ngrams": np.full(rows, 0.25), "both": 0.25 - blend_gain + noise}
    found = [encoder_has_a_say(losses, np.full(rows, math.log(2)), is_pretrained) for is_pretrained in (True, False)]
    assert found == [if_pretrained, if_new]


def test_the_tfidf_baseline_is_scikit_learns():
    rows = reviews(150, tuple(CUES))
    texts = [f"{row['text'].title()}\n房间 {index % 7}" for index, row in enumerate(rows)]
    labels = np.array([list(CUES).index(row["label"]) for row in rows])
    splits = [(np.arange(30, 150), np.arange(30))]
    found = linear_models.baseline_logits(texts, sparse.csr_array(np.eye(4)[labels]), splits, SINGLE_LABEL)
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 3), sublinear_tf=True)
    machine = LinearSVC().fit(vectorizer.fit_transform(texts[30:]), labels[30:])
    assert found["tfidf"] == pytest.approx(machine.decision_function(vectorizer.transform(texts[:30])), abs=0.02)


def test_with_many_labels_each_is_set_against_a_bounded_number_of_rows(monkeypatch):
    generator = np.random.default_rng(0)
    labels = np.arange(3000) % 600
    texts = ["".join(map(chr, 0x4E00 + np.append(generator.integers(600, 650, 4), label))) for label in labels]
    sizes = []
    fit = LinearSVC.fit
    monkeypatch.setattr(
        LinearSVC, "fit", lambda self, rows, *rest: sizes.append(rows.shape[0]) or fit(self, rows, *rest)
    )
    features = linear_models.count_ngrams(list(map(linear_models.code_points, texts))).matrix
    fitted = linear_models.fit_each_label(
        features, sparse.csr_array((np.ones(3000), (range(3000), labels))), SINGLE_LABEL
    )
    for label, (weights, bias) in zip(range(20), fitted, strict=False):
        assert np.array_equal(features @ weights + bias > 0, labels == label)
    assert max(sizes) < 1000
