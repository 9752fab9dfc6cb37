"""The exports of the config fields that Qwen, Llama 3 and T5 need."""

import json

import ctranslate2
import pytest
import torch
import transformers as hf
from helpers import VARIANTS, close, padded_batch, small_model
from safetensors.torch import load_file
from stock_models import LLAMA3_ROPE, stock_model

import tercet

FLAN = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
GENERATORS = {
    "qwen2": ("Qwen2ForCausalLM", {}),
    "qwen3": ("Qwen3ForCausalLM", {"head_dim": 16}),
    "llama3": ("LlamaForCausalLM", {"rope_parameters": LLAMA3_ROPE}),
    "t5": ("T5ForConditionalGeneration", {}),
    "flan-t5": ("T5ForConditionalGeneration", FLAN),
    "mt5": ("MT5ForConditionalGeneration", {}),
}
every_generator = pytest.mark.parametrize("generator", GENERATORS)


def saved_generator(generator, folder):
    name, fields = GENERATORS[generator]
    model = stock_model(name, **fields)
    if generator in ("flan-t5", "mt5"):  # their files hold an output layer of their own
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
    model.save_pretrained(folder)
    return model


@every_generator
def test_a_round_trip_gives_the_same_class_weights_and_logits(generator, tmp_path):
    stock = saved_generator(generator, tmp_path / "stock")
    tercet.convert(tmp_path / "stock", tmp_path / "ours", to="tercet")
    tercet.convert(tmp_path / "ours", tmp_path / "back", to="transformers")
    assert json.loads((tmp_path / "back/config.json").read_text())["architectures"] == [type(stock).__name__]
    close(*(load_file(tmp_path / folder / "model.safetensors") for folder in ("back", "stock")), 0)
    batch = padded_batch("seq2seq" if stock.config.is_encoder_decoder else "gpt")
    close(type(stock).from_pretrained(tmp_path / "back")(**batch).logits, stock(**batch).logits)


@every_generator
def test_ctranslate2_generates_what_the_stock_model_does(generator, bert, tmp_path):
    stock, tokenizer = saved_generator(generator, tmp_path / "stock"), hf.AutoTokenizer.from_pretrained(bert.folder)
    folder = str(tercet.convert(tmp_path / "stock", tmp_path / "out", to="ctranslate2", tokenizer=tokenizer))
    ids = padded_batch("gpt")["input_ids"][:1]
    tokens = tokenizer.convert_ids_to_tokens(ids[0])
    expected = stock.generate(ids, min_new_tokens=12, max_new_tokens=12)[0, -12:].tolist()
    if stock.config.is_encoder_decoder:
        lengths = {"min_decoding_length": 12, "max_decoding_length": 12}
        (result,) = ctranslate2.Translator(folder).translate_batch([tokens], beam_size=1, **lengths)
        assert result.hypotheses[0] == tokenizer.convert_ids_to_tokens(expected)
    else:
        (result,) = ctranslate2.Generator(folder).generate_batch([tokens], min_length=21, max_length=21)
        assert result.sequences_ids[0][9:21] == expected


@pytest.mark.parametrize(
    ("family", "parts"),
    [
        ("gpt", {"position_encoding": "relative"}),
        ("gpt", {"scale_attention": False, "attention_output_bias": False}),
        ("seq2seq", {"head_dim": 6, "num_attention_heads": 3, "scale_decoder_outputs": True}),
        ("gpt", {"position_encoding": "rotary", "rope_parameters": LLAMA3_ROPE}),
    ],
    ids=str,
)
def test_ctranslate2_takes_the_fields_in_other_models_too(family, parts, bert, tmp_path):
    model, tokenizer = small_model(family, **parts), hf.AutoTokenizer.from_pretrained(bert.folder)
    folder = str(tercet.convert(model, tmp_path / "out", to="ctranslate2", tokenizer=tokenizer))
    ids = padded_batch("gpt", lengths=(30,))["input_ids"]
    tokens = [tokenizer.convert_ids_to_tokens(ids[0])]
    if family == "gpt":
        (scored,), logits, targets = ctranslate2.Generator(folder).score_batch(tokens), model(ids).logits, ids[:, 1:]
    else:
        (scored,) = ctranslate2.Translator(folder).score_batch(tokens, tokens)
        logits, targets = model(ids, labels=ids).logits, ids
    expected = logits.log_softmax(-1).gather(2, targets[..., None]).flatten()
    close(torch.tensor(scored.log_probs[: len(expected)]), expected, 1e-4)


def test_ctranslate2_refuses_scaled_rotary_positions_in_an_encoder(bert, tmp_path):
    model = small_model("seq2seq", position_encoding="rotary", rope_parameters=LLAMA3_ROPE)
    with pytest.raises(tercet.TercetError, match="rope_type='llama3'"):
        tercet.convert(model, tmp_path / "out", to="ctranslate2", tokenizer=bert.folder)


@pytest.mark.parametrize(
    ("rope_type", "to", "others"),
    [
        ("linear", "ctranslate2", "--to transformers or --to gguf"),
        ("yarn", "ctranslate2", "--to transformers"),
        ("dynamic", "gguf", "--to transformers"),
    ],
)
def test_scaled_positions_that_a_runtime_lacks_are_refused(rope_type, to, others, tmp_path):
    rope = {"rope_type": rope_type, "factor": 2.0, "rope_theta": 10_000.0}
    model = small_model("gpt", **VARIANTS["rotary"] | {"qk_norm": False, "rope_parameters": rope})
    with pytest.raises(tercet.TercetError, match=rf"rope_type='{rope_type}'\. This model converts with {others}\.$"):
        tercet.convert(model, tmp_path / "out.gguf", to=to)


T5_PARTS = {"position_encoding": "relative", "norm_placement": "pre", "norm_type": "rmsnorm", "scale_embedding": False}
T5_PARTS |= {"attention_bias": False, "mlp_bias": False, "scale_attention": False}
MODERN_BERT = {"position_encoding": "rotary", "norm_placement": "pre", "feed_forward": "gated", "type_vocab_size": 0}


@pytest.mark.parametrize(
    ("family", "parts", "message"),
    [
        ("gpt", {"head_dim": 16}, "gpt2, lacks head_dim=16"),
        ("gpt", {"position_encoding": "relative"}, "lacks position_encoding='relative'"),
        ("gpt", VARIANTS["rotary"] | {"scale_attention": False}, "qwen3, lacks scale_attention=False"),
        ("bert", {"head_dim": 16}, "lacks head_dim=16"),
        ("bert", {"head_dim": 16, "num_attention_heads": 3}, "head_dim=16"),
        ("bert", MODERN_BERT | {"rope_parameters": LLAMA3_ROPE}, "lacks rope_type='llama3'"),
        ("seq2seq", {"scale_decoder_outputs": True}, "marian, lacks scale_decoder_outputs=True"),
        ("seq2seq", T5_PARTS | {"scale_attention": True}, "t5, lacks scale_attention=True"),
        ("seq2seq", T5_PARTS | {"scale_decoder_outputs": True, "tie_word_embeddings": False}, "scale_decoder_outputs"),
    ],
)
def test_transformers_refuses_a_field_that_it_cannot_hold_by_name(family, parts, message, tmp_path):
    with pytest.raises(tercet.TercetError, match=message):
        tercet.convert(small_model(family, **parts), tmp_path / "out", to="transformers")


@pytest.mark.parametrize("parts", [{}, {"feed_forward": "gated", "hidden_act": "gelu"}], ids=str)
def test_a_new_model_with_the_parts_of_t5_is_exported_as_t5(parts, tmp_path):
    model, batch = small_model("seq2seq", **T5_PARTS | parts, encoder_layers=3), padded_batch("seq2seq")
    folder = tercet.convert(model, tmp_path / "out", to="transformers")
    close(hf.T5ForConditionalGeneration.from_pretrained(folder)(**batch).logits, model(**batch).logits)


@pytest.mark.slow
def test_onnx_takes_the_relative_bias_and_heads_of_their_own_width(tmp_path):
    import onnxruntime

    model = small_model("bert", position_encoding="relative", head_dim=6, type_vocab_size=0)
    session = onnxruntime.InferenceSession(tercet.convert(model, tmp_path / "out", to="onnx") / "model.onnx")
    batch = padded_batch("bert", lengths=(150, 90))
    (found,) = session.run(None, {name: values.numpy() for name, values in batch.items()})
    close(torch.from_numpy(found), model(**batch).logits, 1e-4)
