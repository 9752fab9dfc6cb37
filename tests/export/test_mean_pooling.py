"""A classifier on the mean token vector becomes a stock one, which reads `[CLS]`."""

import pytest
import torch
import transformers as hf
from helpers import close, padded_batch, small_model

import tercet
from tercet.export.checks import BUILT_IN_TEXTS
from tercet.export.to_transformers import as_stock

XLM_ROBERTA = {"stock_model_type": "xlm-roberta", "type_vocab_size": 1, "position_offset": 2, "pad_token_id": 1}


def classifier(**fields):
    return small_model("bert", tercet.TercetBertForSequenceClassification, classifier_pooling="mean", **fields)


@pytest.mark.parametrize("scale", [1e-3, 1.0, 1e5])
@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"num_labels": 1}, "Bert"),
        ({"num_labels": 29}, "Bert"),
        ({"attention_bias": False, "norm_bias": False, "mlp_bias": False}, "Bert"),
        (XLM_ROBERTA | {"norm_eps": 1e-5}, "XLMRoberta"),
    ],
)
@torch.no_grad()
def test_the_stock_class_gives_the_logits_of_any_size(fields, name, scale):
    ours, batch = classifier(**fields), padded_batch("bert", (30, 1, 7))
    for weight in ours.classifier.parameters():
        weight *= scale
    expected = ours(**batch).logits
    stock = as_stock(ours)
    assert type(stock).__name__ == f"{name}ForSequenceClassification"
    close(stock(**batch).logits / scale, expected / scale, 3e-4)
    close(ours(**batch).logits, expected, 0)


def test_more_labels_than_coordinates_are_sent_to_onnx(tmp_path):
    with pytest.raises(tercet.TercetError, match=r"room for 29 labels, and this one has 30\. .* --to onnx\.$"):
        tercet.convert(classifier(num_labels=30), tmp_path / "out", to="transformers")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["intfloat/e5-small-v2", "google-bert/bert-base-chinese"])
def test_a_real_frozen_classifier_keeps_its_scores_in_the_stock_pipeline(name, tmp_path):
    texts = list(BUILT_IN_TEXTS[8:] if "chinese" in name else BUILT_IN_TEXTS[:8])
    rows = [{"text": f"{text} {n}", "label": "ab"[row % 2]} for row, text in enumerate(texts) for n in range(3)]
    options = {"method": "frozen", "ngrams": False}
    tercet.train("classify", train_file=rows, model_name_or_path=name, output_dir=tmp_path / "ours", **options)
    folder = tercet.convert(tmp_path / "ours", tmp_path / "stock", to="transformers")
    texts.append(" ".join(texts) * 6)
    found = hf.pipeline("text-classification", str(folder), truncation=True)(texts, top_k=None)
    for scores, expected in zip(found, tercet.predict(tmp_path / "ours", texts), strict=True):
        assert {one["label"]: one["score"] for one in scores} == pytest.approx(expected["scores"], abs=5e-4)
