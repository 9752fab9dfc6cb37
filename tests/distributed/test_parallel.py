"""Real processes over gloo, against one process."""

import itertools
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
from every_task import KINDS, TEXTS
from helpers import LOOPBACK, ROOT, accelerate_launch, close, free_port, run_python, sentences, write_lines
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

import tercet
from tercet.modeling.backbone.weight_init import build_on_meta, initialize_weights

SHAPE = "hidden_size=18,num_attention_heads=3,dropout=0,attention_dropout=0,"
EXACT = {"max_steps": 20, "logging_steps": 1, "precision": "fp32", "max_seq_length": 32, "batch_tokens": 160}
MODES = {"ddp": {}, "fsdp": {"fsdp": True}, "stages": {"pipeline_stages": 2}}
SAME = {"train_examples", "validation_examples", "parameters", "steps", "epochs", "skipped", "cut"}


@pytest.fixture(scope="module")
def cases(files, bert, tmp_path_factory):
    """By name, a task and its options. Every validation set has an odd size."""
    folder = tmp_path_factory.mktemp("cases")

    def case(task, data, depth=3, parts="", **more):
        layers = "encoder_layers=1,decoder_layers=2" if task == "seq2seq" else f"num_hidden_layers={depth}"
        lines = Path(data).read_text().splitlines()
        short = [{"text": ".".join(line.split(".")[:2])} for line in lines[:26:2]]
        name, rows = ("text.jsonl", short) if data == files.text else (Path(data).name, lines[:13])
        odd = write_lines(folder / f"odd-{name}", rows)
        given = {"train_file": data, "validation_file": odd, "config_overrides": SHAPE + parts + layers}
        return task, EXACT | given | more

    def rows(kind, texts=TEXTS):
        return write_lines(folder / f"{kind}.jsonl", map(KINDS[kind][1], texts))

    series = write_lines(folder / "series.csv", [f"{step},{step % 7},{step % 5 or ''}" for step in range(205)])
    unseen_tags = write_lines(folder / "unseen.jsonl", map(KINDS["token-classification"][1], TEXTS[:13]))
    pretrained = {"model_name_or_path": bert.folder, "config_overrides": "dropout=0"}
    paper = {"recipe": "paper", "learning_rate": 1e-3, "max_grad_norm": 0.5}
    return {
        "seq2seq": case(
            "seq2seq", files.pairs, parts="position_encoding=learned,", gradient_accumulation_steps=3, counted_init=True
        ),
        "bert": case("bert", files.text, counted_init=True),
        "gpt": case("gpt", files.text, save_steps=10, eval_steps=7, gradient_checkpointing=True),
        "relative": case("gpt", files.text, parts="position_encoding=relative,head_dim=4,"),
        "pairs": case("bert", files.text, **paper, gradient_accumulation_steps=2),
        "deep": case("gpt", files.text, depth=13, batch_tokens=416, **paper),
        "epochs": case("gpt", rows("chat"), batch_tokens=40, max_steps=None, num_train_epochs=0.3),  # one row a batch
        "classify": case(
            "classify", rows("text-classification", map(" ".join, sentences(64))), max_steps=4, **pretrained
        ),
        "forecast": ("forecast", EXACT | {"train_file": series, "config_overrides": "dropout=0", "max_steps": 4}),
        "tag": case("tag", rows("token-classification", TEXTS[13:]), max_steps=4, validation_file=unseen_tags),
        "qa": case("qa", rows("question-answering"), max_steps=4),
    }


@pytest.fixture(scope="module")
def alone(cases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    for name, (task, options) in cases.items():
        tercet.train(task, output_dir=folder / name, **options)
    return folder


PAIRINGS = [
    *((name, mode) for name in ("bert", "gpt", "relative", "pairs", "epochs", "classify") for mode in MODES),
    *((name, mode) for name in ("seq2seq", "tag", "qa", "forecast") for mode in ("ddp", "fsdp")),
]


def launch_many(processes, folder, runs):
    listed = [(task, options | {"output_dir": str(folder / name)}) for name, (task, options) in runs.items()]
    (folder / "runs.json").write_text(json.dumps(listed))
    launch = f"-m torch.distributed.run --standalone --local_addr 127.0.0.1 --nproc_per_node {processes}".split()
    run_python(*launch, ROOT / "tests/many_runs.py", folder / "runs.json", env=os.environ | LOOPBACK)
    return folder


def changed(case, **more):
    return case[0], case[1] | more


@pytest.fixture(scope="module")
def two(cases, alone, tmp_path_factory):
    folder, halfway = tmp_path_factory.mktemp("two"), str(alone / "gpt/checkpoints/step-00000010")
    runs = {f"{name}-{mode}": changed(cases[name], **MODES[mode]) for name, mode in PAIRINGS}
    for mode, more in MODES.items():
        runs[f"resumed-{mode}"] = changed(cases["gpt"], resume_from_checkpoint=halfway, **more)
        runs[f"minutes-{mode}"] = changed(cases["bert"], max_steps=None, max_minutes=0.02, **more)
        noisy = changed(cases["bert"], config_overrides="hidden_size=16,dropout=0.1", max_steps=6, **more)
        runs[f"unbroken-{mode}"] = changed(noisy, save_steps=3)
        third = str(folder / f"unbroken-{mode}/checkpoints/step-00000003")
        runs[f"broken-{mode}"] = changed(noisy, resume_from_checkpoint=third, eval_steps=1)
        edited = changed(noisy, config_overrides="hidden_size=16,dropout=0.1,num_hidden_layers=3", edited=True)
        runs |= {f"edited-{mode}": edited, f"edited-plain-{mode}": changed(edited, fused_kernels=False)}
    return launch_many(2, folder, runs)


def losses(folder):
    return torch.tensor([json.loads(line)["loss"] for line in (folder / "log.jsonl").read_text().splitlines()])


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def noted(folder, rank=0):
    return json.loads(Path(f"{folder}.{rank}.json").read_text())


def same_run(several, one):
    assert (losses(several) - losses(one)).abs().max() <= 1e-4
    assert {name: metrics(several)[name] for name in SAME} == {name: metrics(one)[name] for name in SAME}
    assert metrics(several)["validation_examples"] % 2 == 1
    assert metrics(several)["loss"] == pytest.approx(metrics(one)["loss"], abs=1e-4)
    assert {path.name for path in several.iterdir()} == {path.name for path in one.iterdir()}
    assert (several / "config.json").read_text() == (one / "config.json").read_text()
    assert load_file(several / "model.safetensors").keys() == load_file(one / "model.safetensors").keys()


@pytest.mark.parametrize(("name", "mode"), PAIRINGS)
def test_two_processes_equal_one(name, mode, two, alone):
    found = metrics(two / f"{name}-{mode}")
    assert (found["world_size"], found["pipeline_stages"]) == (2, 1 + (mode == "stages"))
    same_run(two / f"{name}-{mode}", alone / name)


@pytest.mark.parametrize("mode", MODES)
def test_the_delivered_model_is_an_ordinary_one(mode, two, alone):
    ours, plain = (AutoModelForCausalLM.from_pretrained(folder) for folder in (two / f"gpt-{mode}", alone / "gpt"))
    assert ours.lm_head.weight is ours.model.embed_tokens.weight
    close(ours.state_dict(), plain.state_dict(), 1e-4)


@pytest.mark.parametrize("mode", MODES)
def test_a_time_limit_ends_all_processes(mode, two):
    assert metrics(two / f"minutes-{mode}")["steps"] == len(losses(two / f"minutes-{mode}")) > 0


@pytest.mark.parametrize("mode", MODES)
def test_a_checkpoint_resumes_under_another_mode(mode, cases, two, alone, tmp_path):
    halfway = two / f"gpt-{mode}/checkpoints/step-00000010"
    assert tercet.train("gpt", output_dir=tmp_path, resume_from_checkpoint=halfway)["pipeline_stages"] == 1
    for resumed in (tmp_path, two / f"resumed-{mode}"):
        assert metrics(resumed)["resumed_from_step"] == 10
        assert (losses(resumed) - losses(alone / "gpt")).abs().max() <= 1e-4  # a checkpoint holds the log so far


@pytest.mark.parametrize("mode", MODES)
def test_the_same_processes_resume_bit_for_bit(mode, two):
    """Evaluating in only one of the runs also shows that dropout is on again afterwards."""
    last = "checkpoints/step-00000006/model.safetensors"
    close(*(load_file(two / f"{name}-{mode}" / last) for name in ("unbroken", "broken")), 0)


@pytest.mark.parametrize("mode", MODES)
def test_after_an_edit_every_process_leaves_the_kernels(mode, two):
    assert losses(two / f"edited-{mode}").equal(losses(two / f"edited-plain-{mode}"))


@pytest.mark.parametrize("name", ["gpt", "pairs", "seq2seq"])
def test_a_sharded_process_holds_about_half(name, two):
    whole = noted(two / f"{name}-ddp")["held"]
    assert whole >= 3 * 4 * metrics(two / f"{name}-ddp")["parameters"]
    for rank in (0, 1):
        assert 0.4 < noted(two / f"{name}-fsdp", rank)["held"] / whole <= 0.6


def test_accumulation_exchanges_gradients_once_an_update(two):
    found = noted(two / "pairs-ddp")
    assert found["passes"] > found["syncs"] == 20


def test_four_processes_equal_one(cases, alone, tmp_path):
    runs = {
        "2x2": ("deep", {"pipeline_stages": 2}),
        "4x1": ("deep", {"pipeline_stages": 4}),
        "shards": ("deep", {"fsdp": True}),
        "muon": ("bert", {"pipeline_stages": 2}),
        "uneven shards": ("gpt", {"fsdp": True}),  # 18 rows
    }
    launch_many(4, tmp_path, {run: changed(cases[name], **more) for run, (name, more) in runs.items()})
    for run, (name, _) in runs.items():
        assert metrics(tmp_path / run)["world_size"] == 4
        same_run(tmp_path / run, alone / name)
    for run, rank in itertools.product(("4x1", "shards"), range(4)):  # none ever had room for the whole model
        assert 0 < noted(tmp_path / run, rank)["whole"] < metrics(tmp_path / run)["parameters"] / 2


def test_two_machines_with_accelerates_own_sharding_equal_one(cases, alone, tmp_path):
    port, machines = free_port(), []
    for rank in (0, 1):
        settings = f"--use_fsdp --fsdp_version 2 --num_machines 2 --machine_rank {rank} --same_network"
        command = accelerate_launch("gpt", cases["gpt"][1] | {"output_dir": tmp_path / f"out-{rank}"}, settings, port)
        environment = os.environ | LOOPBACK | {"TERCET_CACHE": str(tmp_path / f"cache-{rank}")}
        machines.append(
            subprocess.Popen([sys.executable, *command], env=environment, stderr=subprocess.PIPE, text=True)
        )
    try:
        said = [machine.communicate(timeout=200)[1] for machine in machines]
    finally:
        for machine in machines:
            machine.terminate()
    assert [machine.returncode for machine in machines] == [0, 0], said
    assert "2 × cpu, sharded" in said[0]
    assert any((tmp_path / "cache-1").glob("ids-*")) and not (tmp_path / "out-1").exists()
    same_run(tmp_path / "out-0", alone / "gpt")


def test_when_one_process_dies_the_other_ends_and_the_checkpoint_is_whole(cases, tmp_path):
    """Without a launcher, which would end the other itself."""
    options = cases["gpt"][1] | {"output_dir": tmp_path / "run", "max_steps": 10**6, "save_steps": 2, "fsdp": True}
    command = [
        sys.executable,
        "-m",
        "tercet",
        "train",
        "gpt",
        *(f"--{name}={value}" for name, value in options.items()),
    ]
    shared = os.environ | LOOPBACK | {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    first, second = (
        psutil.Popen(command, env=shared | {"RANK": rank, "LOCAL_RANK": rank}, stderr=subprocess.PIPE, text=True)
        for rank in "01"
    )
    try:
        while not any(tmp_path.glob("run/checkpoints/step-*")):
            assert first.poll() is None, first.stderr.read()
            time.sleep(0.1)
        second.send_signal(signal.SIGKILL)
        assert "Another process of this run has ended" in first.communicate(timeout=60)[1]
    finally:
        for process in (first, second):
            if process.poll() is None:
                process.kill()
    assert first.returncode != 0
    assert (
        tercet.training.checkpoints.manager.find_checkpoint("latest", str(tmp_path / "run")).state["step"]["number"]
        >= 2
    )


def test_the_processes_wait_long_for_rank_0_and_briefly_for_each_other(files, tmp_path):
    command = [sys.executable, ROOT / "tests/slow_ranks.py", files.text, tmp_path]
    shared = os.environ | LOOPBACK | {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    first, second = (psutil.Popen(command, env=shared | {"RANK": rank, "LOCAL_RANK": rank}, **pipes) for rank in "01")
    try:
        steps, said = first.communicate(timeout=200)
    finally:
        for process in (first, second):
            if process.poll() is None:
                process.kill()
    assert steps.split() == list("12345") and "has stopped answering" in said, said


def test_a_launch_that_starts_one_process_for_two_is_refused(tmp_path):
    options = {"train_file": "absent.txt", "output_dir": tmp_path}
    result = run_python(*accelerate_launch("bert", options, "--cpu", free_port()), check=False)
    assert result.returncode != 0
    assert "was asked for 2 processes, but started one" in result.stderr


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("seq2seq", {"pipeline_stages": 2}, "--fsdp instead"),
        ("gpt", {"pipeline_stages": 2}, "multiple of 2 processes, not 1"),
        ("gpt", {"pipeline_stages": 2, "fsdp": True}, "cannot be combined"),
        ("gpt", {"pipeline_stages": 8, "preset": "tiny"}, "the model has 4"),
    ],
)
def test_what_does_not_fit_is_refused_before_the_data_is_read(task, options, message, tmp_path):
    with pytest.raises(tercet.TercetError, match=message):
        tercet.train(task, train_file=tmp_path / "absent.txt", output_dir=tmp_path / "out", **options)


def test_a_model_starts_one_block_at_a_time_with_the_weights_of_a_whole_start():
    config = tercet.TercetSeq2SeqConfig(vocab_size=500, hidden_size=64, encoder_layers=2, decoder_layers=2)
    whole, parted = (build_on_meta(tercet.TercetSeq2SeqForConditionalGeneration, config) for _ in range(2))
    initialize_weights(whole, seed=1)
    blocks = []

    def let_go(block):
        present = [name for name, weight in parted.named_parameters() if ".layers." in name and not weight.is_meta]
        assert len(present) == len(list(block.parameters()))
        blocks.append(block.state_dict())
        block.to("meta")

    initialize_weights(parted, seed=1, on_block=let_go)
    close(blocks, [block.state_dict() for block in (*whole.model.encoder.layers, *whole.model.decoder.layers)], 0)
    assert whole.lm_head.weight is whole.model.encoder.embed_tokens.weight
    assert whole.lm_head.weight.std().item() == pytest.approx(64**-0.5, rel=0.05)
