import pytest
import torch
from helpers import CLASSES, small_model
from transformers import AutoConfig

import tercet
from tercet.configuration.family_configs import PRESETS


def parameters(kind, preset):
    with torch.device("meta"):
        return kind(kind.config_class.from_preset(preset)).num_parameters()


@pytest.mark.parametrize(
    ("kind", "preset", "count"),
    [
        (tercet.TercetBertModel, "bert-base", 109_482_240),
        (tercet.TercetBertModel, "bert-large", 335_141_888),
        (tercet.TercetGPTForCausalLM, "gpt2", 124_439_808),
        (tercet.TercetGPTForCausalLM, "gpt2-medium", 354_823_168),
        (tercet.TercetGPTForCausalLM, "gpt2-large", 774_030_080),
        (tercet.TercetGPTForCausalLM, "gpt2-xl", 1_557_611_200),
    ],
)
def test_presets_have_the_size_of_the_released_checkpoints(kind, preset, count):
    assert parameters(kind, preset) == count


@pytest.mark.parametrize(
    ("family", "preset", "published"),
    [
        ("seq2seq", "transformer-base", 65e6),
        ("seq2seq", "transformer-big", 213e6),
        ("gpt", "gpt3-small", 125e6),
        ("gpt", "gpt3-medium", 350e6),
        ("gpt", "gpt3-large", 760e6),
        ("gpt", "gpt3-xl", 1.3e9),
        ("gpt", "gpt3-2.7b", 2.7e9),
        ("gpt", "gpt3-6.7b", 6.7e9),
        ("gpt", "gpt3-13b", 13e9),
        ("gpt", "gpt3-175b", 175e9),
    ],
)
def test_presets_have_the_rounded_size_in_the_papers(family, preset, published):
    assert parameters(CLASSES[family], preset) == pytest.approx(published, rel=0.03)


@pytest.mark.parametrize("family", PRESETS)
def test_sizes_grow(family):
    counts = [
        parameters(CLASSES.get(family, tercet.TercetForecastModel), size) for size in ("tiny", "small", "base", "large")
    ]
    assert counts == sorted(set(counts))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"hidden_size": 100, "num_attention_heads": 12}, r"hidden_size \(100\).*num_attention_heads \(12\)"),
        ({"num_attention_heads": 8, "num_key_value_heads": 3}, r"\(8\).*num_key_value_heads \(3\)"),
        ({"position_encoding": "alibi"}, "position_encoding 'alibi'.*rotary"),
        ({"norm_placement": "middle"}, "norm_placement 'middle'"),
        ({"hidden_act": "tanh"}, "hidden_act 'tanh'"),
        ({"num_attention_heads": 0}, "num_attention_heads must be at least 1, not 0"),
        ({"dropout": 1.5}, "dropout.*1.5"),
        ({"attention_pattern": "window"}, "sliding_window"),
        ({"head_dim": 0}, "head_dim must be at least 1"),
        ({"position_encoding": "rotary", "head_dim": 7}, "even width, but head_dim is 7"),
        (
            {"position_encoding": "relative", "relative_attention_num_buckets": 3},
            r"num_buckets \(3\) must be at least 4",
        ),
        ({"position_encoding": "relative", "relative_attention_max_distance": 16}, r"max_distance \(16\) must be more"),
        ({"position_encoding": "rotary", "rope_parameters": {"rope_type": "llama3"}}, "needs a positive factor"),
        ({"position_encoding": "rotary", "hidden_size": 12, "num_attention_heads": 4}, "even width.*is 3"),
        ({"format_version": 2}, "format_version 2"),
    ],
)
@pytest.mark.parametrize("family", CLASSES)
def test_a_bad_config_is_refused_with_its_values(family, fields, message):
    with pytest.raises(tercet.TercetError, match=message):
        CLASSES[family].config_class(**fields)


def test_an_unknown_preset_lists_the_known_ones():
    with pytest.raises(tercet.TercetError, match=r"'huge'.*bert-base"):
        tercet.TercetBertConfig.from_preset("huge")


def test_fields_that_are_overridden_while_loading_are_checked_too(tmp_path):
    small_model("gpt").save_pretrained(tmp_path)
    with pytest.raises(tercet.TercetError, match="'alibi'"):
        tercet.TercetGPTForCausalLM.from_pretrained(tmp_path, position_encoding="alibi")


@pytest.mark.parametrize("family", CLASSES)
def test_a_config_survives_saving(family, tmp_path):
    config = CLASSES[family].config_class(hidden_size=96, dropout=0, rope_parameters={"rope_theta": 500.0})
    config.save_pretrained(tmp_path)
    loaded = AutoConfig.from_pretrained(tmp_path)
    assert type(loaded) is type(config)
    assert (loaded.intermediate_size, loaded.dropout, loaded.rope_parameters["rope_theta"]) == (384, 0, 500)
