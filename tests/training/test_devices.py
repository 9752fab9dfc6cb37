"""Devices and precisions, as far as a CPU can stand in for them."""

import math
import os
import subprocess
from dataclasses import replace

import ctranslate2
import pytest
import torch
from helpers import ROOT, SMALL, close, prepared_run, run_python
from safetensors.torch import load_file

import tercet
from tercet.options.groups import OptimizationOptions
from tercet.training.setup.hyperparameters import ModelFacts, choose_hyperparameters
from tercet.training.setup.workload import Workload
from tercet.translation import ctranslate2_engine
from tercet.utils import hardware


@pytest.mark.faults
def test_every_task_trains_and_predicts_on_a_device_that_refuses_cpu_tensors_and_float64(tmp_path):
    assert len(run_python(ROOT / "tests/pretend_device.py", tmp_path).stdout.split()) == 12


@pytest.mark.skipif(torch.backends.mps.is_available(), reason="this machine has the device")
def test_a_device_that_is_absent_is_refused_by_every_command(cli, gpt, files, tmp_path):
    for command in (
        ["generate", gpt.folder, "red"],
        ["train", "gpt", "--train_file", files.text, "--output_dir", tmp_path],
    ):
        assert "or pass --device cpu" in cli(*command, "--device", "mps", status=2).err
    with pytest.raises(tercet.TercetError, match="no mps device"):
        tercet.generate(gpt.folder, "red", device="mps")
    assert cli("generate", gpt.folder, "red", "--device", "cpu", "--max_new_tokens", 1).out.startswith("red")


def train(files, folder, **options):
    options = {"config_overrides": SMALL, "max_steps": 3, "max_seq_length": 16, "batch_tokens": 64} | options
    tercet.train("gpt", train_file=files.text, output_dir=folder, **options)
    return load_file(folder / "model.safetensors")


@pytest.mark.slow
def test_the_launchers_precision_gives_way_to_the_option(files, tmp_path, monkeypatch):
    plain, half = (train(files, tmp_path / precision, precision=precision) for precision in ("fp32", "bf16"))
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")
    close(train(files, tmp_path / "given", precision="fp32"), plain, 0)
    close(train(files, tmp_path / "left open"), half, 0)
    assert not torch.equal(plain["model.embed_tokens.weight"], half["model.embed_tokens.weight"])


def test_under_fp16_both_optimizers_get_the_true_gradient(files, tmp_path):
    """Muon's momentum and AdamW's first moment are multiples of the gradient."""
    states = []
    for precision in ("fp32", "fp16"):
        train(files, tmp_path / precision, precision=precision, max_steps=1, max_grad_norm=0)
        states.append(load_file(tmp_path / precision / "checkpoints/step-00000001/optimizer.safetensors"))
    for key in ("momentum", "exp_avg"):
        exact, half = (torch.cat([state[name].flatten() for name in state if name.endswith(key)]) for state in states)
        assert (half - exact).norm() < 0.02 * exact.norm()


def test_under_fp16_a_run_that_diverges_stops(files, tmp_path):
    with pytest.raises(tercet.TercetError, match=r"diverged at step.*--precision fp32"):
        train(files, tmp_path, precision="fp16", learning_rate=1e12, max_steps=60)


def test_a_card_without_bf16_gets_fp16_where_that_is_safe(files, bert, gpt, monkeypatch):
    monkeypatch.setattr(hardware, "fast_at_bf16", lambda device: False)
    monkeypatch.setattr(hardware, "fast_at_fp16", lambda device: True)

    def chosen(task, **options):
        machine = prepared_run(task, train_file=files.text, max_steps=1, **options).run.machine
        assert (machine.accelerator.scaler is not None) == (machine.runtime.precision == "fp16")
        return machine.runtime.precision

    assert chosen("gpt", config_overrides=SMALL) == chosen("bert", model_name_or_path=bert.folder) == "fp16"
    assert chosen("gpt", model_name_or_path=gpt.folder) == chosen("gpt", config_overrides=SMALL, fsdp=True) == "fp32"
    assert chosen("gpt", model_name_or_path=gpt.folder, precision="fp16") == "fp16"


def test_a_gpus_steps_and_memory_bound_the_plan():
    config = tercet.TercetGPTConfig.from_preset("base")
    fast = Workload(tokens=10**9, examples=10**6, flops_budget=1e20)
    timed = replace(fast, block_steps=12 * 1000, room=8)
    options = OptimizationOptions(max_minutes=1, batch_tokens=32768)
    assert timed.tokens_seen(config.to_dict(), options) == 1000 * 32768 < fast.tokens_seen(config.to_dict(), options)
    plans = [choose_hyperparameters(options, ModelFacts(config, "fast", 20), work, 0) for work in (fast, timed)]
    assert plans[1].learning_rate > 2 * plans[0].learning_rate
    assert [plan.gradient_accumulation_steps for plan in plans] == [12, math.ceil(12 / 8)]


def test_a_stream_has_a_tokenizer_of_its_own(files):
    run = prepared_run("gpt", train_file=files.text, streaming=True, max_steps=1)
    assert run.corpus.encoder.tokenizer.backend_tokenizer is not run.processor.tokenizer.backend_tokenizer


def test_a_torch_without_the_private_probes_is_taken_to_lack_bf16(monkeypatch):
    for probe in ("_is_avx512_bf16_supported", "_is_amx_tile_supported"):
        monkeypatch.delattr(torch.cpu, probe)
    assert hardware.fast_at_bf16(torch.device("cpu")) is False


@pytest.mark.skipif(ctranslate2.get_cuda_device_count() > 0, reason="CTranslate2 can use this GPU")
def test_ctranslate2_falls_back_to_the_cpu(translator, tmp_path, capsys):
    folder = tercet.convert(translator.folder, tmp_path / "model", to="ctranslate2")
    assert ctranslate2_engine._open_translator(folder, "a", on_gpu=True).device == "cpu"
    assert "CTranslate2 runs on the CPU" in capsys.readouterr().err


def test_running_out_of_memory_on_a_mac_names_the_cure(cli, gpt, monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GiB)")

    monkeypatch.setattr(tercet.TercetGPTForCausalLM, "generate", fail)
    assert "The memory ran out" in cli("generate", gpt.folder, "red", status=2).err


def test_the_help_prints_under_a_western_code_page():
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONPATH": str(ROOT)}
    assert (
        "--max_minutes"
        in run_python("-c", "import tercet_command as c; c.main()", "train", "--help", env=environment).stdout
    )


def put_on_path(folder, monkeypatch, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}")
    (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


@pytest.mark.parametrize(
    ("gpus", "build"),
    [
        ("610.43.02, 9.0", "torch==2.13.0\n"),
        ("580.65, 7.5", "torch==2.13.0\n"),
        ("580.65, 12.0\n580.65, 8.6", "torch==2.13.0\n"),
        ("580.65, 8.0\n580.65, 7.0", "cu126"),
        ("550.54.15, 8.0", "cu126"),
        ("570.86, 12.0", "+cpu"),
        ("515.43, 8.0", "+cpu"),
        ("550.54.15, 3.7", "+cpu"),
        ('Field "compute_cap" is not a valid field to query.', "+cpu"),
    ],
)
@pytest.mark.skipif(os.uname().sysname != "Linux", reason="only Linux has several builds")
def test_the_installer_takes_the_build_that_the_driver_and_the_card_can_run(gpus, build, tmp_path, monkeypatch):
    put_on_path(tmp_path, monkeypatch, "nvidia-smi", f"echo '{gpus}'")
    put_on_path(tmp_path, monkeypatch, "python", '[ "$1" = -m ] && echo "$@"')
    done = subprocess.run(["sh", ROOT / "tools/install_torch.sh", "python"], capture_output=True, text=True, check=True)
    assert build in done.stdout and ("cannot use this GPU" in done.stderr) == (build == "+cpu")


@pytest.mark.parametrize(("status", "device", "is_said"), [(0, "auto", True), (0, "cpu", False), (9, "auto", False)])
@pytest.mark.skipif(torch.accelerator.is_available(), reason="torch can use this GPU")
def test_a_run_says_so_if_torch_cannot_use_the_gpu(status, device, is_said, files, tmp_path, monkeypatch, capsys):
    put_on_path(tmp_path, monkeypatch, "nvidia-smi", f"exit {status}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("TERCET_DEVICE", device)
    train(files, tmp_path / "model", max_steps=1)
    assert ("has an NVIDIA GPU that torch" in capsys.readouterr().err) == is_said
