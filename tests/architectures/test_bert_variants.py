"""RoBERTa, XLM-R, DistilBERT, ELECTRA, ERNIE and BERT's original configs: the way in, and the way back."""

import json

import pytest
import torch
import transformers as hf
from helpers import close, padded_batch
from safetensors.torch import load_file, save_file
from stock_models import stock_model

import tercet
from tercet.architectures.stored_model import StoredModel
from tercet.export.to_transformers import as_stock

PREFIXES = ("Roberta", "XLMRoberta", "DistilBert", "Electra", "Ernie")
SUFFIXES = ("Model", "ForMaskedLM", "ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering")
CASES = [
    *[(prefix + suffix, {}) for prefix in PREFIXES for suffix in SUFFIXES],
    ("RobertaForMaskedLM", {"hidden_act": "relu", "type_vocab_size": 2, "pad_token_id": 3}),
    ("DistilBertForMaskedLM", {"sinusoidal_pos_embds": True, "activation": "relu"}),
    ("ElectraForMaskedLM", {"embedding_size": 32, "hidden_act": "relu"}),
    ("ErnieForPreTraining", {"use_task_id": False, "hidden_act": "relu"}),
    ("ErnieForNextSentencePrediction", {}),
]


def imported(model):
    stored = StoredModel.of(model)
    return stored.build(stored.model_class())


def batch_for(config, left_padding=False):
    batch = padded_batch("bert")
    batch["input_ids"] = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, config.pad_token_id)
    if getattr(config, "type_vocab_size", 0) > 1:
        batch["token_type_ids"] = batch["input_ids"] % 2
    return {name: values.flip(1) for name, values in batch.items()} if left_padding else batch


def assert_same_outputs(ours, stock, batch):
    found = ours(**batch)
    real = batch["attention_mask"] == 1
    for key, value in stock(**batch).items():
        keep = real if value.shape[:2] == real.shape else ...
        close(found[key][keep], value[keep])


def rewrite_weights(folder, more):
    weights = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    save_file(weights | more, folder / "model.safetensors")


@pytest.mark.parametrize(("name", "fields"), CASES, ids=[case[0] for case in CASES])
def test_a_variant_gives_the_stock_outputs_and_comes_back_exactly(name, fields, tmp_path):
    stock = stock_model(name, **fields)
    stock.save_pretrained(tmp_path)
    ours = imported(tmp_path)
    assert_same_outputs(ours, stock, batch_for(stock.config))
    back = as_stock(ours)
    assert type(back) is type(stock)
    close(back.state_dict(), stock.state_dict(), 0)


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("suffix", ["Model", "ForMaskedLM"])
def test_a_saved_model_with_a_new_head_exports_to_its_own_architecture(prefix, suffix, tmp_path):
    stored = StoredModel.from_model(stock_model(prefix + suffix))
    stored.build(tercet.TercetBertForSequenceClassification, new_head=True).save_pretrained(tmp_path)
    assert type(as_stock(imported(tmp_path))).__name__ == f"{prefix}ForSequenceClassification"


def test_roberta_counts_positions_from_the_first_token_up_to_its_last_row():
    stock = stock_model("RobertaForMaskedLM")
    ours = imported(stock)
    assert_same_outputs(ours, stock, batch_for(stock.config, left_padding=True))
    assert_same_outputs(ours, stock, padded_batch("bert", lengths=(38,)))
    with pytest.raises(tercet.TercetError, match="the position table holds 38"):
        ours(**padded_batch("bert", lengths=(39,)))


def test_a_model_with_one_segment_ignores_segment_ids():
    ours = imported(stock_model("RobertaForMaskedLM"))
    ids = padded_batch("bert")["input_ids"]
    close(ours(ids, token_type_ids=ids % 2).logits, ours(ids).logits, 0)


def test_ernie_takes_task_ids():
    stock = stock_model("ErnieForMaskedLM")
    batch = batch_for(stock.config)
    assert_same_outputs(imported(stock), stock, batch | {"task_type_ids": batch["input_ids"] % 3})


@pytest.mark.parametrize(
    ("name", "fields", "unused"),
    [
        ("RobertaForSequenceClassification", {}, "roberta.pooler.dense"),
        ("ElectraForMaskedLM", {"embedding_size": 32}, "electra.embeddings_project"),
    ],
)
def test_a_layer_that_old_files_store_and_never_use_is_dropped(name, fields, unused, tmp_path):
    stock = stock_model(name, **fields)
    stock.save_pretrained(tmp_path)
    rewrite_weights(tmp_path, {f"{unused}.weight": torch.ones(32, 32), f"{unused}.bias": torch.ones(32)})
    assert_same_outputs(imported(tmp_path), stock, batch_for(stock.config))


def test_a_discriminator_is_converted_without_its_head_and_says_so(tmp_path, caplog):
    stock = stock_model("ElectraForPreTraining")
    stock.save_pretrained(tmp_path / "stock")
    for name, source in (("from_folder", tmp_path / "stock"), ("from_model", stock)):
        caplog.clear()
        folder = tercet.convert(source, tmp_path / name, to="tercet")
        assert "does not use them: discriminator_predictions.dense.bias" in caplog.text
        assert_same_outputs(hf.AutoModel.from_pretrained(folder), stock.electra, batch_for(stock.config))


@pytest.mark.parametrize("name", ["BertModel", "BertForMaskedLM", "BertForPreTraining"])
def test_an_original_bert_config_names_neither_its_type_nor_its_head(name, tmp_path):
    stock = stock_model(name)
    stock.save_pretrained(tmp_path / "stock")
    path = tmp_path / "stock/config.json"
    settings = json.loads(path.read_text())
    del settings["model_type"], settings["architectures"]
    path.write_text(json.dumps(settings))
    ours = imported(tercet.convert(path.parent, tmp_path / "ours", to="tercet"))
    assert type(ours).__name__ == f"Tercet{name}"
    assert_same_outputs(ours, stock, batch_for(stock.config))

    path.write_text(json.dumps(settings | {"architectures": ["RobertaModel"]}))
    with pytest.raises(tercet.TercetError, match="has no model_type"):
        imported(path.parent)
