"""The settings of `accelerate launch` become options of the run, or are refused."""

import os

import pytest
import yaml
from helpers import LOOPBACK, SMALL, run_python

import tercet
from tercet.distributed.launcher_settings import read_launcher_options


@pytest.fixture
def launched(monkeypatch, tmp_path):
    """Gives a function that makes this process look like a child of `accelerate launch` with these flags."""
    monkeypatch.setattr("accelerate.commands.config.config_args.default_config_file", str(tmp_path / "absent.yaml"))

    def launch(flags, program="/bin/accelerate launch", **environment):
        words = f"python {program} {flags} -m tercet train gpt --gradient_accumulation_steps 9".split()
        monkeypatch.setattr("psutil.Process.cmdline", lambda process: words)
        for name, value in ({"ACCELERATE_DYNAMO_MODE": "default"} | environment).items():
            monkeypatch.setenv(name, value)

    return launch


@pytest.mark.slow
def test_the_real_launcher_passes_on_its_accumulation_clipping_and_precision(files, tmp_path):
    launcher = "--cpu --gradient_accumulation_steps 3 --gradient_clipping 0.5 --mixed_precision no"
    run = "--train_file", files.text, "--config_overrides", SMALL, "--max_steps", 1, "--output_dir", tmp_path
    command = f"-m accelerate.commands.accelerate_cli launch {launcher} -m tercet train gpt"
    run_python(*command.split(), *run, env=os.environ | LOOPBACK)
    recorded = yaml.safe_load((tmp_path / "run.yaml").read_text())
    assert [recorded[name] for name in ("gradient_accumulation_steps", "max_grad_norm", "precision")] == [
        3,
        0.5,
        "fp32",
    ]


@pytest.mark.parametrize(
    "program", ["/bin/accelerate launch", "/bin/accelerate-launch", "-m accelerate.commands.launch"]
)
def test_only_the_launchers_own_flags_count_and_the_runs_come_first(program, launched):
    launched("", program)
    assert read_launcher_options({}) == {}
    launched("--gradient-accumulation-steps=4", program)
    assert read_launcher_options({}) == {"gradient_accumulation_steps": 4}
    assert read_launcher_options({"gradient_accumulation_steps": 2}) == {}


def test_the_config_file_and_the_environment_count_too(launched, tmp_path):
    config = {"distributed_type": "NO", "deepspeed_config": {"gradient_accumulation_steps": 5}, "mixed_precision": "no"}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    launched(f"--config_file {tmp_path / 'config.yaml'}")
    assert read_launcher_options({}) == {"gradient_accumulation_steps": 5}
    launched("", ACCELERATE_GRADIENT_ACCUMULATION_STEPS="6", ACCELERATE_DYNAMO_BACKEND="INDUCTOR")
    assert read_launcher_options({}) == {"gradient_accumulation_steps": 6, "torch_compile": True}


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"PARALLELISM_CONFIG_TP_SIZE": "2"}, "no tensor parallelism"),
        ({"ACCELERATE_USE_FSDP": "true", "FSDP_OFFLOAD_PARAMS": "true"}, "does not offload"),
        ({"ACCELERATE_DYNAMO_BACKEND": "TENSORRT"}, "Choose from: inductor"),
    ],
)
def test_what_cannot_be_honoured_is_refused(environment, message, launched):
    launched("", **environment)
    with pytest.raises(tercet.TercetError, match=message):
        read_launcher_options({})


def test_a_flag_for_deepspeed_is_refused(launched):
    launched("--zero_stage 3")
    with pytest.raises(tercet.TercetError, match="--zero_stage is for DeepSpeed"):
        read_launcher_options({})


def test_the_address_that_a_cluster_sets_is_no_request_for_processes(files, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    tercet.train("gpt", train_file=files.text, config_overrides=SMALL, max_steps=1, output_dir=tmp_path)
    assert "but started one" not in caplog.text
