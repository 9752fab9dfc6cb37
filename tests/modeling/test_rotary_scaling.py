"""Scaled rotary positions against the stock Llama's."""

import pytest
import torch
import transformers as hf
from helpers import close, needs_kernels, padded_batch, small_model
from stock_models import LLAMA3_ROPE, stock_model

import tercet
from tercet.architectures.stored_model import StoredModel
from tercet.export.to_transformers import as_stock
from tercet.kernels.apply import fused_operations

YARN = {"rope_type": "yarn", "rope_theta": 100.0, "factor": 4.0, "original_max_position_embeddings": 10}
SCALINGS = {
    "linear": {"rope_type": "linear", "rope_theta": 100.0, "factor": 2.0},
    "dynamic": {"rope_type": "dynamic", "rope_theta": 100.0, "factor": 4.0},
    "yarn": YARN,
    "tuned yarn": YARN | {"attention_factor": 1.5, "beta_fast": 4.0, "beta_slow": 0.1, "truncate": False},
    "llama3": LLAMA3_ROPE,
    "the earlier key": {"type": "linear", "rope_theta": 100.0, "factor": 2.0},
}
LONG = padded_batch("gpt", lengths=(60, 45))  # the models have 40 positions, where dynamic scaling starts


@pytest.mark.parametrize("scaling", SCALINGS)
def test_a_scaled_llama_is_imported_generates_and_is_exported(scaling, tmp_path):
    def llama(parameters=SCALINGS[scaling]):  # a stock model with dynamic scaling remembers its longest input
        torch.manual_seed(0)
        return stock_model("LlamaForCausalLM", rope_parameters=dict(parameters))

    llama().save_pretrained(tmp_path / "stock")
    source = StoredModel.open(str(tmp_path / "stock"))
    source.build(source.model_class()).save_pretrained(tmp_path / "ours")
    ours = hf.AutoModelForCausalLM.from_pretrained(tmp_path / "ours")
    assert isinstance(ours, tercet.TercetGPTForCausalLM)
    for ids in (LONG["input_ids"][:1], LONG["input_ids"][:1, :20]):
        close(ours(ids).logits, llama()(ids).logits)
        close(as_stock(ours)(ids).logits, llama()(ids).logits)
    assert (ours(**LONG).logits - llama({"rope_theta": 100.0})(**LONG).logits).abs().max() > 1e-2
    prompts = {name: values.flip(1) for name, values in padded_batch("gpt", lengths=(36, 30)).items()}
    close(*(model.generate(**prompts, min_new_tokens=10, max_new_tokens=10) for model in (ours, llama())))


@pytest.mark.parametrize("scaling", ["yarn", "the earlier key"])
def test_a_scaling_can_be_given_when_a_model_is_loaded(scaling, tmp_path):
    small_model("gpt", position_encoding="rotary").save_pretrained(tmp_path)
    loaded = hf.AutoModelForCausalLM.from_pretrained(tmp_path, rope_parameters=dict(SCALINGS[scaling]))
    built = small_model("gpt", position_encoding="rotary", rope_parameters=dict(SCALINGS[scaling]))
    close(loaded(**LONG).logits, built(**LONG).logits)


def test_windowed_layers_scale_their_own_base():
    fields = {"position_encoding": "rotary", "attention_pattern": "window", "sliding_window": 9}
    own = small_model("gpt", **fields, rope_parameters=YARN | {"rope_theta": 9e4}, window_rope_theta=100.0)
    close(own(**LONG).logits, small_model("gpt", **fields, rope_parameters=dict(YARN))(**LONG).logits)
    assert own.config.rope_parameters["rope_theta"] == 9e4


@pytest.mark.slow
@pytest.mark.parametrize("scaling", ["dynamic", "yarn"])
def test_a_scaled_model_compiles_as_one_graph(scaling):
    model = small_model("gpt", position_encoding="rotary", rope_parameters=dict(SCALINGS[scaling]))
    compiled = torch.compile(model, backend="eager", fullgraph=True)
    close(compiled(**LONG, use_cache=False).logits, model(**LONG).logits)


@needs_kernels
def test_the_kernels_follow_yarns_factor():
    fields = {"position_encoding": "rotary", "qk_norm": True, "dropout": 0, "attention_dropout": 0}
    model = small_model("gpt", **fields, rope_parameters=dict(YARN)).train()
    ids = LONG["input_ids"]
    plain = torch.autograd.grad(model(ids, labels=ids).loss, list(model.parameters()))
    with fused_operations(model):
        close(torch.autograd.grad(model(ids, labels=ids).loss, list(model.parameters())), plain)
