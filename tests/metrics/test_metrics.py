import math

import pytest
import sacrebleu
from helpers import run_python
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from tercet.metrics import label_metrics, text_metrics


@pytest.mark.parametrize(
    ("outputs", "targets", "tokenize"),
    [
        (["The cat sat on a mat.", "Hello!"], ["The cat sat on the mat.", "Hello!"], "13a"),
        (["猫坐在那张垫子上。", "你好！"], ["猫坐在这张垫子上。", "你好！"], "zh"),
    ],
)
def test_bleu_and_chrf_are_sacrebleus(outputs, targets, tokenize):
    found = text_metrics.text_scores(outputs, targets)
    assert found["bleu"] == sacrebleu.corpus_bleu(outputs, [targets], tokenize=tokenize).score > 40
    assert f"tok:{tokenize}|" in found["bleu_signature"]
    assert found["chrf"] == sacrebleu.corpus_chrf(outputs, [targets]).score
    assert found["exact_match"] == 0.5


@pytest.mark.slow
def test_scoring_imports_neither_evaluate_nor_datasets():
    program = """
import sys
from tercet.metrics import label_metrics, text_metrics
text_metrics.text_scores(["a"], ["a"], rouge=True)
label_metrics.entity_scores([["O"]], [["O"]])
print({"evaluate", "datasets"} & set(sys.modules))
"""
    assert run_python("-c", program).stdout == "set()\n"


@pytest.mark.parametrize("texts", [("Police kill the gunman.", "police killed the gunman"), ("警察枪手", "警方枪手。")])
def test_rouge_counts_words_or_chinese_characters(texts):
    assert text_metrics.rouge_scores(texts[:1], texts[1:]) == pytest.approx(
        {"rouge1": 3 / 4, "rouge2": 1 / 3, "rougeL": 3 / 4}
    )


def test_rouge_l_minds_the_order():
    assert (
        text_metrics.rouge_scores(["the gunman kill police"], ["police killed the gunman"])["rougeL"] == 0.5
    )  # Lin (2004), section 3


def test_a_uniform_guess_among_bytes_costs_eight_bits():
    assert text_metrics.likelihood_scores(math.log(256), 10, 10) == pytest.approx(
        {"perplexity": 256, "bits_per_byte": 8}
    )
    assert text_metrics.likelihood_scores(math.log(256), 10, 20)["bits_per_byte"] == pytest.approx(4)


@pytest.mark.parametrize(
    ("predicted", "true"),
    [([[0], [0], [1], [2], [1]], [[0], [1], [1], [1], [2]]), ([[0, 1], [], [2]], [[0, 1], [1], [0, 2]])],
)
def test_accuracy_and_macro_f1_are_scikit_learns(predicted, true):
    ours, theirs = map(MultiLabelBinarizer(classes=[0, 1, 2]).fit_transform, (predicted, true))
    expected = {"accuracy": accuracy_score(theirs, ours), "f1": f1_score(theirs, ours, average="macro")}
    assert label_metrics.class_scores(predicted, true) == pytest.approx(expected)


def test_regression():
    assert label_metrics.regression_scores([1.0, 2.0, 3.0], [1.0, 3.0, 5.0]) == pytest.approx(
        {"mse": 5 / 3, "mae": 1, "pearson": 1}
    )


def test_an_entity_needs_both_ends_right():
    found = label_metrics.entity_scores([["B-PER", "O", "B-LOC"]], [["B-PER", "I-PER", "B-LOC"]])
    assert found == {"precision": 0.5, "recall": 0.5, "f1": 0.5}


@pytest.mark.parametrize(
    ("prediction", "accepted", "exact", "f1"),
    [
        ("the U.S. Army!", ["navy", "US army"], 1, 1),
        ("北京市", ["北京。"], 0, 0.8),
        ("", [], 1, 1),
        ("something", [], 0, 0),
    ],
)
def test_answers(prediction, accepted, exact, f1):
    assert text_metrics.answer_scores([prediction], [accepted]) == pytest.approx({"exact_match": exact, "f1": f1})
