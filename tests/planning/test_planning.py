import itertools
import json
import shlex

import pytest
import transformers
from helpers import CLASSES, small_model

from tercet.distributed.stages import idle_share, split_into_stages
from tercet.modeling.backbone.weight_init import build_on_meta
from tercet.modeling.flops import TokenFlops


def planned(cli, *flags):
    return json.loads(cli("plan", *flags, "--json").out)


@pytest.mark.parametrize(
    ("preset", "stock"), [("gpt2", transformers.GPT2LMHeadModel), ("bert-base", transformers.BertForPreTraining)]
)
def test_a_named_preset_has_the_parameters_of_the_stock_model(cli, preset, stock):
    assert planned(cli, "--preset", preset)["parameters"] == build_on_meta(stock, stock.config_class()).num_parameters()


def test_the_parameters_are_those_of_a_run(cli, gpt, translator):
    for run in (gpt, translator):
        assert planned(cli, f"{run.folder}/config.json")["parameters"] == run.metrics["parameters"]


def test_the_printed_command_trains_the_planned_model(cli, files, tmp_path):
    plan = planned(cli, "--config_overrides", "hidden_size=32,vocab_size=400", "--vocab_size", 300, "--cpu")
    words = shlex.split(plan["modes"]["data_parallel"]["command"])[1:]
    filled = [{"FILE": files.text, "FOLDER": tmp_path}.get(word, word) for word in words]
    assert json.loads(cli(*filled, "--max_steps", 1).out)["parameters"] == plan["parameters"]


@pytest.mark.parametrize(("depth", "counts"), [(24, [2, 3, 4, 6, 8, 12, 24]), (25, [5, 25])])
def test_the_stage_counts_that_divide_the_depth(cli, depth, counts):
    plan = planned(cli, "--preset", "large", "--config_overrides", f"num_hidden_layers={depth}", "--devices", 4)
    assert plan["even_stage_counts"] == counts
    layers = plan["modes"]["4_stages"]["layers"]
    assert sum(layers) == depth and layers[-1] < max(layers)  # the last stage has the head too


def test_gpt3(cli):
    flags = "--preset", "gpt3-175b", "--devices", 64, "--num_machines", 8, "--gradient_checkpointing"
    plan, text = planned(cli, *flags), cli("plan", *flags).out
    assert plan["parameters"] == pytest.approx(175e9, rel=0.005)
    assert plan["operations_a_token"] * 300e9 == pytest.approx(3.14e23, rel=0.03)  # the paper's total
    memory = {name: mode["bytes_a_device"] for name, mode in plan["modes"].items()}
    state = 16 * plan["parameters"]  # fp32 weights, gradients and Adam's two moments
    assert memory["data_parallel"] > state > memory["2_stages"] > memory["32_stages"] > state / 32
    assert memory["32_stages"] < 2 * state / 32
    twice = planned(cli, *flags, "--devices", 128)["modes"]["fsdp"]["bytes_a_device"]
    assert memory["fsdp"] - twice == pytest.approx(state / 64 - state / 128)
    assert f"{plan['parameters']:,}" in text and "--nnodes 8" in text and "--pipeline_stages 32" in text


@pytest.mark.parametrize("stages", [2, 4])
@pytest.mark.parametrize("head", [0, 2.5, 40])
def test_no_other_split_has_a_faster_slowest_stage(stages, head):
    costs = TokenFlops(0.1, [1 + layer % 3 for layer in range(13)], head)
    every = ([0, *cuts, 13] for cuts in itertools.combinations(range(1, 13), stages - 1))
    best = min(max(costs.in_stage(range(*pair)) for pair in itertools.pairwise(cuts)) for cuts in every)
    split = split_into_stages(costs, stages)
    assert [layer for layers in split for layer in layers] == list(range(13))
    assert max(map(costs.in_stage, split)) == best


def test_even_stages_idle_for_the_known_share():
    costs = TokenFlops(0, [1] * 8, 0)
    assert idle_share(costs, split_into_stages(costs, 4), micro_batches=16) == pytest.approx((4 - 1) / (16 + 4 - 1))


@pytest.mark.parametrize("flags", [[], ["--preset", "gpt5"], ["--preset", "tiny", "--devices", 3, "--num_machines", 2]])
def test_mistakes(cli, flags):
    assert cli("plan", *flags, status=2).err.count("\n") == 1


@pytest.mark.parametrize("feed_forward", ["plain", "gated"])
@pytest.mark.parametrize("family", CLASSES)
def test_the_estimate_from_a_config_equals_the_count_on_the_model_without_its_keys(family, feed_forward):
    model = small_model(family, feed_forward=feed_forward)
    assert TokenFlops.of_shape(model.config.to_dict()).blocks == TokenFlops.of_model(model, length=0).blocks
