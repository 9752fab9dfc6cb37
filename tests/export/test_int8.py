"""An int8 ONNX graph is smaller, and the report says how far its predictions moved."""

import logging

import onnxruntime
import pytest
import torch
import transformers as hf
from helpers import ROOT, sentences, small_model, write_lines
from stock_models import stock_model

import tercet
from tercet.export.onnx_int8 import _describe_change


@pytest.mark.slow
def test_the_report_gives_the_true_change_and_the_tokenizer_fits_the_graph(cli, tmp_path, monkeypatch):
    tokenizer = hf.AutoTokenizer.from_pretrained(ROOT / "tests/format_1/fill-mask")
    tokenizer = hf.BertTokenizer(vocab=tokenizer.get_vocab())  # returns segment ids, which DistilBERT does not take
    shape = {"vocab_size": len(tokenizer), "num_hidden_layers": 1, "hidden_size": 128, "hidden_dim": 512}
    stock = stock_model("DistilBertForSequenceClassification", **shape)
    stock.save_pretrained(tmp_path / "stock")
    tokenizer.save_pretrained(tmp_path / "stock")
    texts = [" ".join(words) for words in sentences(20)]
    sample = write_lines(tmp_path / "sample.txt", texts)
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    out = tmp_path / "out"
    run = cli("convert", tmp_path / "stock", out, "--to", "onnx", "--quantization", "int8", "--sample_file", sample)
    assert not logging.getLogger().handlers
    assert (out / "model.onnx").stat().st_size < 0.4 * (tmp_path / "stock/model.safetensors").stat().st_size
    assert all(path.is_file() for path in out.iterdir())

    session = onnxruntime.InferenceSession(out / "model.onnx")
    saved = hf.AutoTokenizer.from_pretrained(out)
    logits = [session.run(None, dict(saved(text, return_tensors="np")))[0] for text in texts]
    after = torch.cat([torch.from_numpy(row) for row in logits]).softmax(-1)
    before = stock(**saved(texts, padding=True, return_tensors="pt")).logits.softmax(-1).detach()
    change = float((before - after).abs().max())
    assert 0.001 < change < 0.1
    assert f"{(before.argmax(-1) == after.argmax(-1)).sum()} of 20 predicted labels are the same" in run.err
    assert f"largest change in a probability is {change:.3f}" in run.err


@pytest.mark.parametrize(
    ("kind", "fields", "before", "after", "message"),
    [
        ("Model", {}, [[[1, 0], [1, 0]]], [[[1, 0], [0, 1]]], "mean vectors is 0.7071"),
        ("ForMaskedLM", {}, [[[9, 0], [9, 0]]], [[[9, 0], [0, 9]]], "1 of 2 predicted tokens are the same (50.0%)"),
        ("ForQuestionAnswering", {}, [[9, 0, 0], [0, 9, 0]], [[9, 0, 0], [0, 0, 9]], "1 of 2 predicted starts"),
        ("ForSequenceClassification", {"num_labels": 1}, [[3.5]], [[3.25]], "predicted value is 0.25"),
        (
            "ForSequenceClassification",
            {"problem_type": "multi_label_classification"},
            [[2, 1]],
            [[2, -1]],
            "1 of 2 predicted labels are the same (50.0%), and the largest change in a probability is 0.462",
        ),
    ],
)
def test_each_head_is_compared_by_what_it_predicts(kind, fields, before, after, message):
    model = small_model("bert", getattr(tercet, f"TercetBert{kind}"), **fields)
    outputs = [(list(torch.tensor(before).float()), list(torch.tensor(after).float()))]
    assert message in _describe_change(model, outputs)
