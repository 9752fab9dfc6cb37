"""A model with rounded weights is smaller, and is written only if its predictions stay near those of its source."""

import logging
from functools import partial

import onnx
import onnxruntime
import pytest
import torch
import transformers as hf
from gguf_models import own_tokenizer
from helpers import ROOT, padded_batch, sentences, small_model, write_lines
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic
from stock_models import stock_model

import tercet
from tercet.export.onnx_int8 import movement_of, open_graph
from tercet.export.onnx_smoothing import measure_channels, smooth_products


@pytest.mark.slow
def test_the_report_gives_the_true_change_and_the_tokenizer_fits_the_graph(cli, tmp_path, monkeypatch):
    tokenizer = hf.AutoTokenizer.from_pretrained(ROOT / "tests/format_1/fill-mask")
    tokenizer = hf.BertTokenizer(vocab=tokenizer.get_vocab())  # returns segment ids, which DistilBERT does not take
    shape = {"vocab_size": len(tokenizer), "num_hidden_layers": 1, "hidden_size": 128, "hidden_dim": 512}
    torch.manual_seed(0)
    stock = stock_model("DistilBertForSequenceClassification", **shape)
    texts = [" ".join(words) for words in sentences(20)]
    first = tokenizer(texts[0], return_tensors="pt")["input_ids"]
    # The model is made unsure, since one that is sure of a label hardly moves.
    stock.classifier.bias.data += torch.tensor([0, 0.5]) - stock(first).logits[0].detach()
    stock.save_pretrained(tmp_path / "stock")
    tokenizer.save_pretrained(tmp_path / "stock")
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
    assert message in movement_of(model, outputs).details


def movement(kind, before, after, **fields):
    """Return the movement between two lists that have a graph's first output for each text."""
    model = small_model("bert", getattr(tercet, f"TercetBert{kind}"), **fields)
    pairs = zip(torch.tensor(before).float(), torch.tensor(after).float(), strict=True)
    return movement_of(model, [([old], [new]) for old, new in pairs])


def test_close_decisions_may_tip_and_sure_ones_may_not():
    kind = "ForSequenceClassification"
    assert movement(kind, [[0, 0.05]] * 16, [[0.05, 0]] * 16).mean == pytest.approx(0.025, abs=1e-4)
    assert movement(kind, [[0, 9]] * 16, [[9, 0]] + [[0, 9]] * 15).is_small
    assert not movement(kind, [[0, 9]] * 16, [[9, 0]] * 2 + [[0, 9]] * 14).is_small
    assert not movement(kind, [[0, 9]] * 16, [[0, float("nan")]] + [[0, 9]] * 15).is_small


def test_a_tagger_that_loses_its_few_entities_has_moved_too_far():
    outside, entity = [9, 0], [0, 9]
    assert not movement("ForTokenClassification", [[entity] * 3 + [outside] * 200], [[outside] * 203]).is_small
    assert movement("ForTokenClassification", [[outside] * 9], [[outside] * 9]).is_small


def test_values_near_zero_are_held_to_the_range_of_their_head():
    kind = "ForSequenceClassification"
    assert movement(kind, [[0.01]] * 4, [[0.015]] * 4, num_labels=1).is_small
    assert not movement(kind, [[3.0]] * 4, [[3.2]] * 4, num_labels=1).is_small


def test_vectors_are_held_to_the_distance_between_texts():
    assert movement("Model", [[[1, 0]], [[0, 1]]], [[[1, 0.1]], [[0.1, 1]]]).is_small
    assert not movement("Model", [[[1, 0]], [[1, 0.1]]], [[[1, 0.1]], [[1, 0]]]).is_small


def sensitive_model(family, kind=None, neurons=slice(0, None, 32)):
    """Return a model in which some neurons are huge, and their outgoing weights tiny."""
    shape = {"hidden_size": 64, "intermediate_size": 512, "vocab_size": len(own_tokenizer())}
    parts = {"hidden_act": "gelu_new" if family == "gpt" else "relu", "tie_word_embeddings": False}
    model = small_model(family, kind, **shape, **parts).requires_grad_(False)
    for layer in model.modules():
        if hasattr(layer, "up_proj"):
            layer.up_proj.weight[neurons] *= 2**12
            layer.up_proj.bias[neurons] *= 2**12
            layer.down_proj.weight[:, neurons] /= 2**12
    if hasattr(model, "lm_head"):
        model.lm_head.weight *= 10  # so that the model is sure of its tokens
    return model


@pytest.mark.slow
def test_a_graph_that_the_usual_rounding_breaks_is_rounded_in_blocks(tmp_path, caplog):
    model = sensitive_model("bert", tercet.TercetBertModel, neurons=slice(32))
    folder = tercet.convert(model, tmp_path / "out", to="onnx", quantization="int8", tokenizer=own_tokenizer())
    assert "Rounding in small blocks" in caplog.text
    assert (folder / "model.onnx").stat().st_size < 0.5 * 4 * model.num_parameters()
    batch = padded_batch("bert", lengths=(9, 9))
    batch["token_type_ids"] = torch.zeros_like(batch["input_ids"])
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    found = session.run(None, {name: values.numpy() for name, values in batch.items()})[0]
    assert torch.cosine_similarity(torch.from_numpy(found), model(**batch)[0], dim=-1).min() > 0.98


@pytest.mark.parametrize(
    ("family", "kind", "to", "quantization", "name"),
    [
        pytest.param("bert", tercet.TercetBertModel, "onnx", "int8", "out", marks=pytest.mark.slow),
        ("gpt", None, "ctranslate2", "int8", "out"),
        ("seq2seq", None, "ctranslate2", "int8", "out"),
        ("gpt", None, "gguf", "q8_0", "out.gguf"),
    ],
)
def test_a_model_that_rounding_breaks_is_not_written(family, kind, to, quantization, name, tmp_path):
    model = sensitive_model(family, kind)
    with pytest.raises(tercet.TercetError, match=r"moves by .*%, and the limit is .*Leave out --quantization"):
        tercet.convert(model, tmp_path / name, to=to, quantization=quantization, tokenizer=own_tokenizer())
    assert not list(tmp_path.iterdir())


def test_smoothing_keeps_the_results_and_lets_a_huge_channel_round_well(tmp_path):
    generator = torch.Generator().manual_seed(0)
    weights = torch.randn(2, 32, 8, generator=generator)
    rows = torch.randn(200, 32, generator=generator)
    rows[:, 0] = 300 + 10 * rows[:, 0]
    value = partial(helper.make_tensor_value_info, elem_type=onnx.TensorProto.FLOAT, shape=None)
    nodes = [helper.make_node("MatMul", ["input_ids", f"w{one}"], [f"y{one}"]) for one in range(2)]
    stored = [numpy_helper.from_array(matrix.numpy(), f"w{one}") for one, matrix in enumerate(weights)]
    graph = helper.make_graph(nodes, "products", [value("input_ids")], [value("y0"), value("y1")], stored)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    onnx.save(model, path := tmp_path / "model.onnx")

    def errors():
        """Of the graph as it is, and in int8, on rows that were not measured."""
        onnx.save(model, path)
        quantize_dynamic(path, tmp_path / "int8.onnx", per_channel=True, weight_type=QuantType.QUInt8)
        found = [torch.stack(open_graph(one)({"input_ids": rows[100:]})) for one in (path, tmp_path / "int8.onnx")]
        return [float((one - rows[100:] @ weights).abs().mean()) for one in found]

    _, plain = errors()
    smooth_products(model.graph, measure_channels(path, [{"input_ids": rows[:100]}], open_graph))
    exact, smooth = errors()
    assert exact < 1e-3
    assert smooth < plain / 10
    assert sorted(file.name for file in tmp_path.iterdir()) == ["int8.onnx", "model.onnx"]
