"""Heads whose width is not the model's width divided by their number."""

import json

import pytest
from helpers import CLASSES, close, padded_batch, small_model
from torch.utils.flop_counter import FlopCounterMode

import tercet
from tercet.modeling.flops import FORWARD_SHARE, TokenFlops

OWN_WIDTH = {"num_attention_heads": 3, "head_dim": 16}


def test_without_a_value_head_dim_follows_the_width_and_is_not_saved(tmp_path):
    tercet.TercetGPTConfig(hidden_size=96, num_attention_heads=4).save_pretrained(tmp_path)
    assert "head_dim" not in json.loads((tmp_path / "config.json").read_text())
    assert tercet.TercetGPTConfig.from_pretrained(tmp_path).head_dim == 24
    assert tercet.TercetGPTConfig.from_pretrained(tmp_path, hidden_size=48).head_dim == 12
    assert tercet.TercetGPTConfig.from_pretrained(tmp_path, head_dim=10).head_dim == 10


@pytest.mark.parametrize("family", CLASSES)
def test_the_heads_need_not_divide_the_width(family, tmp_path):
    model, batch = small_model(family, **OWN_WIDTH), padded_batch(family)
    model.save_pretrained(tmp_path)
    loaded = CLASSES[family].from_pretrained(tmp_path)
    assert {weight.shape for name, weight in loaded.named_parameters() if "q_proj.w" in name} == {(48, 32)}
    close(loaded(**batch).logits, model(**batch).logits)


def test_the_estimated_cost_is_what_torch_counts():
    model, batch = small_model("bert", **OWN_WIDTH, attn_implementation="eager"), padded_batch("bert", lengths=(20,))
    with FlopCounterMode(display=False) as counter:
        model.model(**batch)
    assert FORWARD_SHARE * TokenFlops.of_model(model, 20).in_blocks() * 20 == pytest.approx(counter.get_total_flops())
    matrices_only = TokenFlops.of_model(model, 0).blocks
    assert TokenFlops.of_shape(model.config.to_dict()).blocks == matrices_only
