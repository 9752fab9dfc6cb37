"""The names of the stock configs work in ours, or are refused."""

import json
from dataclasses import fields

import pytest
import torch
import transformers as hf
from helpers import CLASSES, close, padded_batch, prepared_run, small_model
from huggingface_hub.errors import StrictDataclassError

import tercet
from tercet.architectures.registry import ARCHITECTURES

DROPOUTS = {"dropout": 0.2, "attention_dropout": 0.3, "activation_dropout": 0.4}
TWO_STACKS = {
    **{"d_model": 24, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 40, "decoder_ffn_dim": 40},
    **{"encoder_attention_heads": 3, "decoder_attention_heads": 3, "activation_function": "silu", "init_std": 0.5},
    **DROPOUTS,
}
STOCK = {
    "bert": {
        **{"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 3, "intermediate_size": 40},
        **{"hidden_dropout_prob": 0.2, "attention_probs_dropout_prob": 0.3, "layer_norm_eps": 0.01},
    },
    "gpt2": {
        **{"n_embd": 24, "n_layer": 1, "n_head": 3, "n_inner": 40, "n_positions": 20, "activation_function": "relu"},
        **{"resid_pdrop": 0.2, "embd_pdrop": 0.3, "attn_pdrop": 0.4, "layer_norm_epsilon": 0.01},
    },
    "marian": TWO_STACKS,
    "bart": TWO_STACKS,
}


def config_class(model_type):
    return CLASSES[ARCHITECTURES[model_type].family].config_class


def as_attributes(kind, values, folder):
    config = kind()
    for name, value in values.items():
        setattr(config, name, value)
    return config


def from_string(kind, values, folder):
    config = kind()
    config.update_from_string(",".join(f"{name}={value}" for name, value in values.items()))
    return config


def while_loading(kind, values, folder):
    kind().save_pretrained(folder)
    return hf.AutoConfig.from_pretrained(folder, **values)


AT_ONCE = {
    "constructor": lambda kind, values, folder: kind(**values),
    "preset": lambda kind, values, folder: kind.from_preset("base", **values),
    "loading": while_loading,
}
ROUTES = AT_ONCE | {"attributes": as_attributes, "string": from_string}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("model_type", STOCK)
def test_stock_names_set_what_importing_the_stock_config_sets(model_type, route, tmp_path):
    kind, values, architecture = config_class(model_type), STOCK[model_type], ARCHITECTURES[model_type]
    usual = architecture.read_config(hf.AutoConfig.for_model(model_type)).to_dict()
    imported = architecture.read_config(hf.AutoConfig.for_model(model_type, **values)).to_dict()
    changed = {name: value for name, value in imported.items() if value != usual[name]}
    config = ROUTES[route](kind, values, tmp_path)
    assert len(changed) >= 8 and changed.items() <= config.to_dict().items()
    assert {name: getattr(config, name) for name in values} == values
    assert config.to_dict().keys() == kind().to_dict().keys()


@pytest.mark.parametrize("model_type", STOCK)
def test_no_field_of_a_stock_config_is_ignored(model_type):
    kind, stock = config_class(model_type), hf.AutoConfig.for_model(model_type)
    names = {field.name for field in fields(stock)} - {field.name for field in fields(kind)}
    for name in names - {"classifier_dropout"}:  # BART's is for a head that the family lacks
        usual = getattr(stock, name)
        other = not usual if isinstance(usual, bool) else "relu6" if isinstance(usual, str | None) else 2 * usual or 0.5
        getattr(kind(), name)
        try:
            config = kind(**{name: other})
        except (tercet.TercetError, StrictDataclassError):
            continue
        assert name not in config.to_dict() and config != kind(), name


@pytest.mark.parametrize("route", AT_ONCE)
@pytest.mark.parametrize(
    ("family", "values", "message"),
    [
        ("gpt", {"n_layer": 2, "num_hidden_layers": 12}, "n_layer=2 and num_hidden_layers=12"),
        ("gpt", {"n_embd": 24, "d_model": 48}, "n_embd=24 and d_model=48"),
        ("gpt", {"scale_attn_by_inverse_layer_idx": True}, "cannot have scale_attn_by_inverse_layer_idx=True"),
        ("gpt", {"decoder_layers": 2}, "no decoder_layers. Set num_hidden_layers"),
        ("bert", {"is_decoder": True}, "cannot have is_decoder=True"),
        ("seq2seq", {"encoder_ffn_dim": 8, "decoder_ffn_dim": 16}, "decoder_ffn_dim=16"),
        ("seq2seq", {"num_hidden_layers": 2, "encoder_layers": 6}, "num_hidden_layers=2 and encoder_layers=6"),
        ("seq2seq", {"n_layer": 2}, "no n_layer"),
        ("seq2seq", {"encoder_layerdrop": 0.1}, "cannot have encoder_layerdrop=0.1"),
    ],
)
def test_names_that_disagree_or_cannot_be_followed_are_refused(family, values, message, route, tmp_path):
    with pytest.raises(tercet.TercetError, match=message):
        ROUTES[route](CLASSES[family].config_class, values, tmp_path)


def test_an_attribute_of_the_decoder_alone_is_refused():
    with pytest.raises(tercet.TercetError, match="decoder_ffn_dim=64 differs from the encoder's 2048"):
        tercet.TercetSeq2SeqConfig().decoder_ffn_dim = 64


@pytest.mark.parametrize("route", ROUTES)
def test_a_gpt_has_the_size_of_gpt2_with_the_same_names(route, tmp_path):
    values = {"n_layer": 2, "n_embd": 64, "n_head": 2}
    with torch.device("meta"):
        ours = tercet.TercetGPTForCausalLM(ROUTES[route](tercet.TercetGPTConfig, values, tmp_path))
        assert ours.num_parameters() == hf.GPT2LMHeadModel(hf.GPT2Config(**values)).num_parameters()


def test_grouped_queries_stay_when_the_heads_change(tmp_path):
    config = tercet.TercetGPTConfig(num_key_value_heads=2)
    config.n_head = 6
    loaded = while_loading(tercet.TercetGPTConfig, {"num_key_value_heads": 12, "n_head": 24}, tmp_path)
    assert (config.num_key_value_heads, loaded.num_key_value_heads) == (2, 12)


def test_an_override_reaches_the_loaded_model_and_a_stray_saved_name_does_not(tmp_path):
    model, batch = small_model("bert"), padded_batch("bert")
    model.save_pretrained(tmp_path)
    changed = hf.AutoModelForMaskedLM.from_pretrained(tmp_path, layer_norm_eps=0.5)
    close(changed(**batch).logits, small_model("bert", norm_eps=0.5)(**batch).logits)

    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"layer_norm_eps": 0.5, "is_decoder": True}))
    with pytest.warns(UserWarning, match="has is_decoder, layer_norm_eps, which its model does not use"):
        loaded = hf.AutoModelForMaskedLM.from_pretrained(tmp_path)
        assert tercet.TercetBertConfig.from_json_file(path).layer_norm_eps == 1e-12
    close(loaded(**batch).logits, model(**batch).logits, 0)


def test_a_forced_end_token_reaches_generation():
    model = small_model("seq2seq", forced_eos_token_id=7)
    assert model.generate(torch.tensor([[5, 6]]), max_new_tokens=1)[0, -1] == 7


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_config_overrides_take_stock_names(recipe, files):
    def config_of(overrides):
        options = {"train_file": files.text, "recipe": recipe, "tokenizer_type": "char", "max_steps": 1}
        return prepared_run("gpt", config_overrides=overrides, **options).model.config

    own = config_of("hidden_size=32,num_attention_heads=2,num_hidden_layers=1,max_position_embeddings=20,dropout=0.3")
    assert config_of("n_embd=32,n_head=2,n_layer=1,n_positions=20,resid_pdrop=0.3") == own
    with pytest.raises(tercet.TercetError, match="n_embd=32 and hidden_size=64"):
        config_of("n_embd=32,hidden_size=64")
