"""`Classifier` and `Embedder` in scikit-learn's own tools."""

import logging
import tempfile
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from helpers import sentences
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from transformers import pipeline

import tercet

WORDS = sentences(60)
TEXTS = [" ".join(words) + "." for words in WORDS]
ANIMALS = [words[1] for words in WORDS]


@pytest.fixture(scope="module")
def fitted(bert):
    return tercet.Classifier(bert.folder).fit(TEXTS, ANIMALS)


def test_cross_validation_is_quiet_takes_no_steps_and_leaves_nothing(bert, fitted, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TERCET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    capfd.readouterr()
    frame = pd.DataFrame({"note": TEXTS, "other": 1})
    model = make_pipeline(make_column_transformer(("passthrough", ["note"])), tercet.Classifier(bert.folder))
    assert cross_val_score(model, frame, ANIMALS, cv=2, scoring="roc_auc_ovr", error_score="raise").min() > 0.9
    assert tuple(capfd.readouterr()) == ("", "") and not [path for path in tmp_path.rglob("*") if path.is_file()]
    assert fitted.metrics_["steps"] == 0 and logging.getLogger("tercet").level == logging.INFO


def test_a_grid_search_varies_any_option_of_train(bert):
    model = tercet.Classifier(bert.folder, seed=3)
    assert clone(model).get_params() == model.get_params() and "seed=3" in repr(model)
    grid = {"max_steps": [1], "learning_rate": [1e-4]}
    search = GridSearchCV(model, grid, cv=[(range(40), range(40, 60))], error_score="raise").fit(TEXTS, ANIMALS)
    assert search.best_estimator_.metrics_["steps"] == 1
    assert "learning_rate" in search.best_estimator_.get_params().keys() - model.get_params().keys()
    with pytest.raises(tercet.TercetError, match="learning_rate"):
        model.set_params(lerning_rate=1).fit(TEXTS, ANIMALS)


@pytest.mark.parametrize("classes", [[10, 2, -1], [True, False, False], [1.0, 2.0, 0.0], ["Good", "good", "nan"]])
def test_labels_keep_their_type_and_missing_values_are_left_out(classes, bert):
    labels = [dict(zip(("bird", "cat", "dog"), classes, strict=True))[animal] for animal in ANIMALS]
    model = tercet.Classifier(bert.folder).fit([*TEXTS, "a", "b", None], [*labels, pd.NA, np.nan, labels[0]])
    assert model.classes_.tolist() == sorted(set(classes)) and model.metrics_["train_examples"] == len(TEXTS)
    predicted = model.predict(np.array(TEXTS))
    assert predicted.dtype == np.array(labels).dtype and np.mean(predicted == labels) > 0.9
    shares = [[*labels, labels[0]].count(label) / 61 for label in model.classes_]
    assert model.predict_proba([None, np.nan, pd.NA]) == pytest.approx(np.array([shares] * 3))


def test_a_saved_folder_and_a_copy_give_the_same_probabilities(fitted, tmp_path):
    expected = fitted.predict_proba(TEXTS[:4])
    assert deepcopy(fitted).predict_proba(TEXTS[:4]) == pytest.approx(expected)  # by the state that joblib stores
    fitted.save(tmp_path)
    results = tercet.predict(tmp_path, TEXTS[:4])
    assert np.array([[one["scores"][name] for name in fitted.classes_] for one in results]) == pytest.approx(expected)
    assert [one["label"] for one in pipeline("text-classification", str(tmp_path))(TEXTS[:4])] == ANIMALS[:4]
    assert (tmp_path / "README.md").is_file() and (tmp_path / "report.html").is_file()
    with pytest.raises(tercet.TercetError, match="is not empty"):
        fitted.save(tmp_path)
    fitted.save(tmp_path, overwrite=True)
    assert not list(tmp_path.glob("*backup*"))


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        ("one text", ["a"], "list of texts"),
        ([["a", "b", "c"]], ["a"], "one column"),
        ([{"text": "a"}], ["a"], "Expected a text"),
        (["a", "b"], ["a"], "one label for each"),
        (["a", "b"], [[0, 1], [1, 1]], "several labels"),
        (["a", "b"], [0.5, 1.5], "must hold classes"),
    ],
)
def test_bad_input_is_named(texts, labels, message):
    with pytest.raises(tercet.TercetError, match=message):
        tercet.Classifier().fit(texts, labels)
    with pytest.raises(NotFittedError):
        tercet.Classifier().predict(["a"])


def test_the_embedder_gives_the_vectors_of_embed_in_a_pipeline(bert):
    model = make_pipeline(tercet.Embedder(bert.folder), LogisticRegression())
    assert cross_val_score(model, pd.Series(TEXTS), ANIMALS, cv=2, error_score="raise").min() > 0.8
    texts = [*TEXTS[:8], None, "猫"]
    frame = deepcopy(tercet.Embedder(bert.folder).set_output(transform="pandas").fit(texts)).transform(texts)
    assert frame.to_numpy() == pytest.approx(np.nan_to_num(tercet.embed(bert.folder, pd.Series(texts))))
    assert frame.columns[0] == "embedder0" and not frame.iloc[-1].any()


@pytest.mark.slow
def test_the_embedder_chooses_an_encoder_for_the_language():
    texts = ["Where is my new card? It has not come.", "My card has not arrived yet.", "It will rain all day tomorrow."]
    first, same, other = tercet.Embedder().fit_transform(texts * 5)[:3]
    assert first @ same > first @ other + 0.3
