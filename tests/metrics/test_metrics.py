import math

import evaluate
import pytest
import sacrebleu
from helpers import run_python
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from tercet import TercetError
from tercet.metrics import label_metrics, text_metrics
from tercet.metrics import text_metrics as language_metrics
from tercet.metrics.evaluate_adapter import as_evaluate_metric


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


@pytest.mark.parametrize(
    ("function", "predictions", "references", "options", "score"),
    [
        (text_metrics.bleu, ["a b c d e", "f"], ["a b c d e", "f"], {}, ("bleu", 100)),
        (text_metrics.text_scores, ["a b", "c"], ["a b", "d"], {"rouge": True}, ("rougeL", 0.5)),
        (text_metrics.answer_scores, ["cat", "dog"], [["cow", "the cat"], []], {}, ("f1", 0.5)),
        (label_metrics.class_scores, [[0, 1], [1]], [[0, 1], [0]], {}, ("accuracy", 0.5)),
        (label_metrics.regression_scores, [1.5, 2.0], [1.0, 3.0], {}, ("mae", 0.75)),
        (label_metrics.entity_scores, [["B-X", "O"], ["B-X"]], [["B-X", "O"], ["O"]], {}, ("precision", 0.5)),
        (language_metrics.perplexity, [math.log(4), math.log(2)], [2, 1], {}, ("perplexity", 2)),
        (language_metrics.masked_scores, [1, 2], [1, 3], {"loss": 1.0}, ("accuracy", 0.5)),
    ],
)
def test_the_adapter_makes_an_evaluate_module_of_a_metric(function, predictions, references, options, score, tmp_path):
    metric = as_evaluate_metric(function, cache_dir=str(tmp_path))
    assert isinstance(metric, evaluate.Metric)
    assert metric.name == function.__name__
    metric.add_batch(predictions=predictions[:1], references=references[:1])
    metric.add(prediction=predictions[1], reference=references[1])
    name, expected = score
    assert metric.compute(**options)[name] == pytest.approx(expected)


def test_the_adapter_refuses_a_function_without_predictions():
    with pytest.raises(TercetError, match="likelihood_scores takes no sequences"):
        as_evaluate_metric(language_metrics.likelihood_scores)


@pytest.mark.slow
def test_scoring_imports_neither_evaluate_nor_datasets():
    program = """
import sys
from tercet.metrics import label_metrics, language_metrics, text_metrics
text_metrics.text_scores(["a"], ["a"], rouge=True)
label_metrics.entity_scores([["O"]], [["O"]])
language_metrics.masked_scores(1.0, [1], [1])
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
    assert language_metrics.likelihood_scores(math.log(256), 10, 10) == pytest.approx(
        {"perplexity": 256, "bits_per_byte": 8}
    )
    assert language_metrics.likelihood_scores(math.log(256), 10, 20)["bits_per_byte"] == pytest.approx(4)
    assert language_metrics.masked_scores(1.0, [1, 2, 3, 4], [1, 2, 3, 5])["accuracy"] == 0.75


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
