"""With the same weights, our families give the logits and the loss of the stock models."""

from functools import partial

import pytest
import torch
import transformers as hf
from helpers import close, padded_batch
from safetensors.torch import load_file, save_file
from stock_models import LLAMA3_ROPE, stock_model

import tercet
from tercet.architectures.stored_model import StoredModel

PER_TOKEN = "per token"
FLAN = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
CASES = [
    ("BertForMaskedLM", {}, {"labels": PER_TOKEN}),
    ("BertForPreTraining", {}, {"labels": PER_TOKEN, "next_sentence_label": [0, 1, 1]}),
    ("BertForNextSentencePrediction", {}, {"labels": [0, 1, 1]}),
    ("BertForSequenceClassification", {"num_labels": 3}, {"labels": [0, 2, 1]}),
    ("BertForSequenceClassification", {"num_labels": 1}, {"labels": [0.5, -100.0, 1.0]}),
    ("BertForSequenceClassification", {}, {"labels": [[1.0, 0.0], [1.0, 1.0], [0.0, 0.0]]}),
    ("BertForTokenClassification", {"num_labels": 50}, {"labels": PER_TOKEN}),
    ("BertForQuestionAnswering", {}, {"start_positions": [1, 2, 0], "end_positions": [3, 2, 0]}),
    ("BertModel", {}, {}),
    ("ModernBertForMaskedLM", {}, {"labels": PER_TOKEN}),
    ("ModernBertForSequenceClassification", {"classifier_pooling": "mean"}, {"labels": [0, 1, 1]}),
    ("ModernBertForTokenClassification", {"num_labels": 50}, {"labels": PER_TOKEN}),
    ("GPT2LMHeadModel", {}, {"labels": PER_TOKEN}),
    ("GPT2ForSequenceClassification", {}, {"labels": [0, 1, 1]}),
    ("GPT2Model", {}, {}),
    ("LlamaForCausalLM", {}, {"labels": PER_TOKEN}),
    ("LlamaForCausalLM", {"tie_word_embeddings": True}, {"labels": PER_TOKEN}),
    ("Qwen3ForCausalLM", {}, {"labels": PER_TOKEN}),
    ("Qwen3ForCausalLM", {"head_dim": 16}, {"labels": PER_TOKEN}),
    ("Qwen2ForCausalLM", {}, {"labels": PER_TOKEN}),
    ("Qwen2ForCausalLM", {"sliding_window": 4, "use_sliding_window": False}, {"labels": PER_TOKEN}),  # as published
    ("Qwen2ForSequenceClassification", {}, {"labels": [0, 1, 1]}),
    ("LlamaForCausalLM", {"head_dim": 16, "rope_parameters": LLAMA3_ROPE}, {"labels": PER_TOKEN}),
    ("T5ForConditionalGeneration", {}, {"labels": PER_TOKEN}),
    ("T5ForConditionalGeneration", FLAN, {"labels": PER_TOKEN}),
    ("MT5ForConditionalGeneration", {}, {"labels": PER_TOKEN}),
    ("MarianMTModel", {}, {"labels": PER_TOKEN}),
    ("BartForConditionalGeneration", {}, {"labels": PER_TOKEN}),
]


def imported(folder):
    source = StoredModel.open(str(folder))
    return source.build(source.model_class())


def t5_in_float64(stock):
    """A later T5's logits reach 20 here, so float32 rounds them by more than the tolerance, on stock's side too.

    Stock's norm takes its variance in float32 whatever the type of its input, so torch's formula stands in for it.
    """
    for norm in stock.double().modules():
        if hasattr(norm, "variance_epsilon"):
            arguments = {"normalized_shape": norm.weight.shape, "weight": norm.weight, "eps": norm.variance_epsilon}
            norm.forward = partial(torch.nn.functional.rms_norm, **arguments)
    return stock


@pytest.mark.parametrize(("name", "fields", "targets"), CASES, ids=[case[0] for case in CASES])
def test_outputs_equal_stock(name, fields, targets, tmp_path):
    stock = stock_model(name, **fields)
    stock.save_pretrained(tmp_path)
    ours, batch = imported(tmp_path), padded_batch("bert")
    real = batch["attention_mask"] == 1
    if "T5" in name:
        ours, stock = ours.double(), t5_in_float64(stock)
    if name.startswith("Bert"):
        batch["token_type_ids"] = (torch.arange(9) > 2).long().expand(3, 9)
    for key, values in targets.items():
        batch[key] = batch["input_ids"].masked_fill(~real, -100) if values is PER_TOKEN else torch.tensor(values)

    found, expected = ours(**batch), stock(**batch)
    compared = {key: value for key, value in expected.items() if isinstance(value, torch.Tensor)}
    assert ("loss" in compared) == bool(targets)
    for key, value in compared.items():
        keep = real if value.shape[:2] == real.shape else ...
        close(found[key][keep], value[keep], 1e-10 if value.dtype == torch.float64 else 1e-5)


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize(
    "name",
    [
        *("GPT2LMHeadModel", "LlamaForCausalLM", "Qwen2ForCausalLM", "MarianMTModel", "BartForConditionalGeneration"),
        *("T5ForConditionalGeneration", "MT5ForConditionalGeneration"),
    ],
)
def test_generation_equals_stock(name, beams, tmp_path):
    stock = stock_model(name)
    stock.save_pretrained(tmp_path)
    batch = padded_batch("gpt")
    batch = batch if stock.config.is_encoder_decoder else {key: values.flip(1) for key, values in batch.items()}
    close(*(model.generate(**batch, num_beams=beams, max_new_tokens=10) for model in (imported(tmp_path), stock)))


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("BertForMaskedLM", {"position_embedding_type": "relative_key"}, "position_embedding_type='relative_key'"),
        ("BertForMaskedLM", {"hidden_act": "mish"}, "hidden_act='mish'"),
        ("BertForMaskedLM", {"is_causal": True}, "is_causal=True"),
        ("RobertaForMaskedLM", {"is_decoder": True}, "is_decoder=True"),
        ("RobertaForMaskedLM", {"pad_token_id": None}, "needs pad_token_id"),
        ("DistilBertForMaskedLM", {"activation": "mish"}, "activation='mish'"),
        ("ElectraForMaskedLM", {"position_embedding_type": "relative_key"}, "position_embedding_type='relative_key'"),
        ("GPT2LMHeadModel", {"is_causal": False}, "is_causal=False"),
        ("LlamaForCausalLM", {"is_causal": False}, "is_causal=False"),
        ("LlamaForCausalLM", {"sliding_window": 4}, "sliding_window=4"),
        ("BartForConditionalGeneration", {"is_causal": False}, "is_causal=False"),
        ("GPT2ForQuestionAnswering", {}, "no head ForQuestionAnswering"),
        ("ElectraForMultipleChoice", {"summary_type": "mean"}, "summary_type='mean'"),
        ("GPT2LMHeadModel", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx=True"),
        ("GPT2LMHeadModel", {"scale_attn_weights": False}, "scale_attn_weights=False"),
        ("LlamaForCausalLM", {"rope_parameters": {"rope_type": "proportional"}}, "rope_type=.proportional."),
        ("Qwen2ForCausalLM", {"use_sliding_window": True}, "use_sliding_window=True"),
        ("T5ForConditionalGeneration", {"feed_forward_proj": "mish"}, "dense_act_fn='mish'"),
        ("T5EncoderModel", {}, "is_encoder_decoder=False"),
        ("MarianMTModel", {"share_encoder_decoder_embeddings": False}, "share_encoder_decoder_embeddings=False"),
        ("BartForConditionalGeneration", {"decoder_ffn_dim": 64}, "decoder_ffn_dim=64"),
    ],
)
def test_what_cannot_be_represented_is_refused_by_name(name, fields, message, tmp_path):
    stock_model(name, **fields).save_pretrained(tmp_path)
    with pytest.raises(tercet.TercetError, match=message):
        imported(tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        *(f"{name}ForMultipleChoice" for name in ("Bert", "Roberta", "DistilBert", "Electra", "ModernBert")),
        *(f"{name}ForTokenClassification" for name in ("GPT2", "Llama", "Qwen3")),
    ],
)
def test_choices_and_a_gpts_tags_come_in_and_go_out_unchanged(name, tmp_path):
    stock = stock_model(name)
    stock.save_pretrained(tmp_path / "stock")
    batch = padded_batch("bert", lengths=(9, 9))
    batch = {key: values[None] for key, values in batch.items()} if "Choice" in name else batch
    close(imported(tmp_path / "stock")(**batch).logits, stock(**batch).logits)
    tercet.convert(tmp_path / "stock", tmp_path / "back", to="transformers")
    close(*(load_file(tmp_path / folder / "model.safetensors") for folder in ("back", "stock")), 0)


def test_another_architecture_is_refused_by_name(tmp_path):
    hf.XLNetConfig().save_pretrained(tmp_path)
    with pytest.raises(tercet.TercetError, match="a xlnet model"):
        imported(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weights: weights.pop("transformer.h.1.ln_2.bias"), r"lacks.*layers\.1\.mlp_norm\.bias"),
        (lambda weights: weights.update({"transformer.h.0.gate": torch.ones(1)}), r"no place for.*layers\.0\.gate"),
        (lambda weights: weights.update({"transformer.ln_f.bias": torch.ones(3)}), r"norm\.bias has the shape \(3,\)"),
        (lambda weights: weights.update({"lm_head.weight": torch.ones(50, 32)}), "tied, but its output layer differs"),
    ],
)
def test_loading_is_strict(change, message, tmp_path):
    stock_model("GPT2LMHeadModel").save_pretrained(tmp_path)
    weights = {name: tensor.clone() for name, tensor in load_file(tmp_path / "model.safetensors").items()}
    change(weights)
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(tercet.TercetError, match=message):
        imported(tmp_path)


def test_shards_and_bin_files_load_but_no_pickled_code_runs(tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    stock, ids = stock_model("GPT2LMHeadModel"), padded_batch("gpt")["input_ids"]
    stock.save_pretrained(tmp_path / "shards", max_shard_size="20KB")
    stock.config.save_pretrained(tmp_path / "bin")
    torch.save(stock.state_dict(), tmp_path / "bin/pytorch_model.bin")
    for folder in ("shards", "bin"):
        close(imported(tmp_path / folder)(ids).logits, stock(ids).logits)

    torch.save({"weight": Payload()}, tmp_path / "bin/pytorch_model.bin")
    with pytest.raises(tercet.TercetError, match="other than plain weights"):
        imported(tmp_path / "bin")
    assert not (tmp_path / "ran").exists()


def test_an_invalid_generation_setting_is_left_out_and_the_others_are_saved(tmp_path, capsys):
    stock_model("GPT2LMHeadModel").save_pretrained(tmp_path / "stock")
    settings = '{"temperature": 0.6, "length_penalty": 0.8, "num_beams": 3, "eos_token_id": [2, 7]}'
    (tmp_path / "stock/generation_config.json").write_text(settings)
    imported(tmp_path / "stock").save_pretrained(tmp_path / "ours")
    assert "are left out: temperature=0.6." in capsys.readouterr().err
    saved = hf.GenerationConfig.from_pretrained(tmp_path / "ours")
    assert (saved.temperature, saved.length_penalty, saved.num_beams, saved.eos_token_id) == (None, 0.8, 3, [2, 7])
