"""What earlier releases wrote still repeats its run. tests/test_promises.py resumes their checkpoints."""

import json

import pytest
import yaml
from helpers import ROOT

from tercet.training.setup.request import parse_request

FIRST = json.loads((ROOT / "tests/format_1/checkpoints/step-00000020/state.json").read_text())["options"]


def parsed(task, options, folder):
    (folder / "run.yaml").write_text(yaml.safe_dump(options))
    return parse_request(task, {"options": folder / "run.yaml"})


def test_an_old_run_yaml_gets_the_behaviour_of_its_time_and_a_users_file_gets_todays(tmp_path):
    old = parsed("gpt", FIRST | {"task": "gpt", "versions": {"tercet": "0.1.0"}}, tmp_path)
    assert (old.runtime.fused_kernels, old.optimization.sampled_softmax, old.output.hub_private_repo) == (
        False,
        1,
        True,
    )
    own = parsed("gpt", {"task": "gpt", "train_file": "text.txt", "output_dir": "run"}, tmp_path)
    assert (own.runtime.fused_kernels, own.optimization.sampled_softmax) == (None, None)


@pytest.mark.parametrize("lowercase", [False, None])
def test_a_forecasts_run_yaml_may_name_an_option_of_the_tokenizer(lowercase, tmp_path):
    options = dict.fromkeys(FIRST) | {"task": "forecast", "versions": {}, "train_file": "a.csv", "output_dir": "run"}
    assert parsed("forecast", options | {"lowercase": lowercase, "horizon": 3}, tmp_path).task.horizon == 3
