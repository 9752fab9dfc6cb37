"""No lost work."""

import json
import math
import os
import resource
import shutil
import signal
from pathlib import Path

import pytest
import torch
from helpers import ROOT, close, run_python, write_lines
from safetensors.torch import load_file

import tercet

TINY = "hidden_size=16,num_attention_heads=2,dropout=0.1,"
SHAPES = {"seq2seq": "encoder_layers=1,decoder_layers=1", "bert": "num_hidden_layers=1", "gpt": "num_hidden_layers=1"}


def options_for(task, files, folder, **more):
    data = files.pairs if task == "seq2seq" else files.text
    sizes = {"batch_tokens": 256, "gradient_accumulation_steps": 2, "max_seq_length": 32, "logging_steps": 1}
    return {"train_file": data, "output_dir": str(folder), "config_overrides": TINY + SHAPES[task], **sizes, **more}


def checkpoints(folder):
    return [int(path.name[5:]) for path in sorted(Path(folder).glob("checkpoints/step-*"))]


def log(folder, key="loss"):
    return [json.loads(line).get(key) for line in Path(folder, "log.jsonl").read_text().splitlines()]


def same_weights(*folders):
    close(*(load_file(Path(folder, "model.safetensors")) for folder in folders), 0)


def watched(task, options, at, action):
    """Trains, and calls `action(model)` after that step."""

    class Watcher(tercet.Callback):
        def on_evaluate(self, trainer, step, metrics):
            if step.number == at:
                action(trainer.model)

    return tercet.train(task, callbacks=[Watcher()], **options | {"eval_steps": 1})


@pytest.mark.faults
@pytest.mark.parametrize(
    ("task", "more"),
    [
        ("seq2seq", {}),
        ("bert", {"next_sentence": True, "whole_word_mask": True}),
        ("gpt", {}),
        ("bert", {"streaming": True, "shuffle_buffer": 70}),
    ],
)
def test_twenty_kills_change_no_bit(task, more, files, tmp_path):
    options = options_for(task, files, tmp_path / "run", max_steps=130, save_steps=2, eval_steps=25, **more)
    environment = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    report = json.loads(run_python(ROOT / "tests/killing.py", task, json.dumps(options), 20, env=environment).stdout)
    assert report["kills"] == 20
    assert report["during_a_save"] >= 2
    same_weights(tmp_path / "run", tmp_path / "run-unbroken")
    same_weights(*(tmp_path / name / "checkpoints/step-00000130" for name in ("run", "run-unbroken")))
    assert log(tmp_path / "run") == log(tmp_path / "run-unbroken")
    broken, unbroken = (json.loads((tmp_path / name / "metrics.json").read_text()) for name in ("run", "run-unbroken"))
    assert {name for name in broken if broken[name] != unbroken[name]} <= {"resumed_from_step", "train_seconds"}
    assert broken["resumed_from_step"] > 30
    assert checkpoints(tmp_path / "run") == [128, 130]


@pytest.fixture(scope="module")
def finished(files, tmp_path_factory):
    options = options_for("gpt", files, tmp_path_factory.mktemp("finished"), max_steps=12, save_steps=4, eval_steps=1)
    tercet.train("gpt", **options)
    return options


@pytest.fixture
def run(finished, tmp_path):
    """A copy of it, ready to be resumed."""
    folder = shutil.copytree(finished["output_dir"], tmp_path / "run")
    return finished | {"output_dir": str(folder), "resume_from_checkpoint": "latest"}


@pytest.mark.slow
@pytest.mark.parametrize(("number", "ending"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)])
def test_a_signal_leaves_a_checkpoint_that_needs_no_options(number, ending, finished, cli, tmp_path):
    handler = signal.getsignal(number)
    with pytest.raises(ending):
        watched("gpt", finished | {"output_dir": tmp_path}, 5, lambda model: os.kill(os.getpid(), number))
    assert (checkpoints(tmp_path), signal.getsignal(number)) == ([4, 5], handler)
    refusal = cli("train", "gpt", "--train_file", finished["train_file"], "--output_dir", tmp_path, status=2)
    assert "--resume_from_checkpoint latest" in refusal.err
    resumed = cli("train", "gpt", "--output_dir", tmp_path, "--resume_from_checkpoint", "latest")
    assert json.loads(resumed.out)["resumed_from_step"] == 5
    same_weights(tmp_path, finished["output_dir"])


def test_the_clock_writes_checkpoints_too(files, tmp_path):
    tercet.train("gpt", **options_for("gpt", files, tmp_path, max_steps=4, save_minutes=1e-9, save_total_limit=3))
    assert checkpoints(tmp_path) == [2, 3, 4]


@pytest.mark.parametrize("name", ["model.safetensors", "optimizer.safetensors", "state.json", "checksums.json"])
@pytest.mark.parametrize("damage", ["flip", "delete"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_it_used(name, damage, run, finished, capsys):
    path = Path(run["output_dir"], "checkpoints/step-00000012", name)
    content = path.read_bytes()
    path.unlink() if damage == "delete" else path.write_bytes(content[:-2] + bytes([content[-2] ^ 1]) + content[-1:])
    assert tercet.train("gpt", **run)["resumed_from_step"] == 8
    assert "step-00000012 is damaged" in capsys.readouterr().err
    same_weights(run["output_dir"], finished["output_dir"])
    assert checkpoints(run["output_dir"]) == [8, 12]


def test_with_every_checkpoint_damaged_nothing_starts_over(run):
    for path in Path(run["output_dir"]).glob("checkpoints/*/random.safetensors"):
        path.write_bytes(b"")
    with pytest.raises(tercet.TercetError, match="none before it"):
        tercet.train("gpt", **run)
    assert checkpoints(run["output_dir"]) == [8, 12]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"learning_rate": 0.1}, "--learning_rate was"),
        ({"batch_tokens": 512}, "--batch_tokens was 256"),
        ({"seed": 1}, "--seed was 42"),
        ({"config_overrides": "hidden_size=32"}, "--config_overrides was"),
        ({"max_steps": 10}, "--max_steps was 12.*not shorter"),
        ({"train_file": __file__}, r"training data \(--train_file\) is not"),
        ({"validation_file": __file__}, r"validation data \(--validation_file\) is not"),
        ({"resume_from_checkpoint": "nowhere"}, "no checkpoint in nowhere"),
    ],
)
def test_changes_that_matter_are_refused_by_name(change, message, run):
    with pytest.raises(tercet.TercetError, match=message):
        tercet.train("gpt", **run | change)


def test_a_newer_format_is_refused_by_name(run, monkeypatch):
    monkeypatch.setattr("tercet.training.checkpoints.manager.CHECKPOINT_FORMAT", 0)
    with pytest.raises(tercet.TercetError, match="format_version 1"):
        tercet.train("gpt", **run)


def test_a_finished_run_goes_on_under_a_longer_limit_from_moved_data_and_the_cache(run, tmp_path, monkeypatch):
    before = json.loads(Path(run["output_dir"], "metrics.json").read_text())
    monkeypatch.setattr("tercet.tasks.causal_lm.task.TextTask.read", None)
    after = tercet.train("gpt", **run | {"max_steps": 40, "train_file": shutil.copy(run["train_file"], tmp_path)})
    rates = log(run["output_dir"], "learning_rate")
    assert (after["steps"], after["resumed_from_step"], len(rates)) == (40, 12, 40)
    assert rates[11] < rates[12] > rates[39] > 0
    assert after["loss"] < before["loss"]


def test_a_checkpoint_by_its_path_goes_on_in_another_folder(run, finished, tmp_path):
    start = {
        "resume_from_checkpoint": Path(run["output_dir"], "checkpoints/step-00000008"),
        "output_dir": tmp_path / "new",
    }
    assert tercet.train("gpt", **run | start)["resumed_from_step"] == 8
    same_weights(tmp_path / "new", finished["output_dir"])
    assert checkpoints(run["output_dir"]) == [8, 12]


@pytest.mark.slow
def test_the_best_model_from_before_the_break_is_the_one_delivered(files, tmp_path):
    worse = {"train_file": write_lines(tmp_path / "a.txt", ["abcdefgh" * 5] * 150), "tokenizer_type": "char"}
    worse |= {"validation_file": write_lines(tmp_path / "b.txt", ["hgfedcba" * 5] * 5), "learning_rate": 0.05}
    options = options_for("gpt", files, tmp_path / "run", eval_steps=5, max_steps=60) | worse
    first = tercet.train("gpt", **options)
    shutil.copytree(tmp_path / "run", tmp_path / "first")
    second = tercet.train("gpt", **options | {"max_steps": 65, "resume_from_checkpoint": "latest"})
    assert second["best_step"] == first["best_step"] < 60
    same_weights(tmp_path / "run", tmp_path / "first")


@pytest.mark.slow
@pytest.mark.parametrize("steps", [1, math.inf])
def test_a_loss_that_is_not_finite_never_reaches_the_weights(steps, finished, tmp_path, capsys):
    poisoned = []

    def poison(module, inputs, output):
        if module.training and len(poisoned) < 2 * steps:
            poisoned.append(True)
            return output * math.nan

    arguments = (
        "gpt",
        finished | {"output_dir": tmp_path, "max_steps": 20},
        2,
        lambda model: model.model.norm.register_forward_hook(poison),
    )
    if steps == 1:
        assert math.isfinite(watched(*arguments)["loss"])
        assert [step for step, loss in enumerate(log(tmp_path), start=1) if loss is None] == [3]
    else:
        with pytest.raises(tercet.TercetError, match=r"diverged at step 12.*--learning_rate"):
            watched(*arguments)
    assert "Step 3 was skipped" in capsys.readouterr().err
    last = max(tmp_path.glob("checkpoints/step-*"))
    for name in ("model", "optimizer"):
        assert all(tensor.isfinite().all() for tensor in load_file(last / f"{name}.safetensors").values())


def fill_the_disk(model):
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


def exhaust_the_memory(model):
    torch.empty(2**60, dtype=torch.uint8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("failure", "message"), [(fill_the_disk, "Free some space"), (exhaust_the_memory, "memory ran out")]
)
def test_a_full_disk_or_memory_ends_clearly_and_the_last_checkpoint_is_whole(
    failure, message, finished, tmp_path, capsys
):
    options, limits = finished | {"output_dir": tmp_path}, resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with pytest.raises(tercet.TercetError, match=f"{message}.*--resume_from_checkpoint latest"):
            watched("gpt", options, 6, failure)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["step-00000004"]
    tercet.train("gpt", resume_from_checkpoint="latest", **options)
    same_weights(tmp_path, finished["output_dir"])


@pytest.mark.slow
def test_two_runs_cannot_share_a_folder(finished, tmp_path):
    command = "-m", "tercet", "train", "gpt", "--train_file", finished["train_file"], "--output_dir", tmp_path
    results = []
    watched(
        "gpt",
        finished | {"output_dir": tmp_path},
        1,
        lambda model: results.append(run_python(*command, "--overwrite_output_dir", check=False)),
    )
    assert results[0].returncode == 2
    assert "Another run is writing" in results[0].stderr
    same_weights(tmp_path, finished["output_dir"])
