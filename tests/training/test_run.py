import json
import math
from pathlib import Path

import pytest
import torch
import yaml
from helpers import ROOT, SMALL, close, write_lines
from safetensors.torch import load_file

import tercet

EXACT = {
    "config_overrides": SMALL + ",dropout=0,attention_dropout=0",
    "max_steps": 6,
    "logging_steps": 1,
    "precision": "fp32",
}


def log(folder):
    return [json.loads(line) for line in Path(folder, "log.jsonl").read_text().splitlines()]


def losses(folder):
    return torch.tensor([line["loss"] for line in log(folder)])


def data(files, task):
    return files.pairs if task == "seq2seq" else files.text


def test_the_output_folder(translator):
    folder = Path(translator.folder)
    expected = "config.json generation_config.json model.safetensors tokenizer.json tokenizer_config.json"
    assert {path.name for path in folder.iterdir() if path.suffix != ".py"} == {
        *expected.split(),
        ".tercet_files.json",
        "metrics.json",
        "run.yaml",
        "log.jsonl",
        "replay.jsonl",
        "README.md",
        "checkpoints",
        "training_curve.svg",
    }
    metrics = json.loads((folder / "metrics.json").read_text())
    assert metrics == translator.metrics
    assert metrics["train_examples"] + metrics["validation_examples"] == 1500
    assert (metrics["steps"], metrics["world_size"]) == (300, 1)
    assert metrics["exact_match"] > 0.9
    assert {"step", "loss", "learning_rate", "tokens_per_second", "eval_loss"} <= set(log(folder)[-1])


def test_bert_and_gpt_learn_the_grammar(bert, gpt):
    """Knowing the place in the sentence leaves three words; frequencies alone leave about twelve."""
    assert bert.metrics["perplexity"] < 5
    assert gpt.metrics["perplexity"] < 4


@pytest.mark.slow
@pytest.mark.parametrize(("task", "more"), [("seq2seq", {}), ("gpt", {}), ("bert", {"next_sentence": True})])
def test_accumulation_equals_the_large_batch(task, more, files, tmp_path):
    for passes in (1, 3):
        options = {"gradient_accumulation_steps": passes, **EXACT, **more}
        tercet.train(task, train_file=data(files, task), output_dir=tmp_path / str(passes), **options)
    close(losses(tmp_path / "3"), losses(tmp_path / "1"))


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["fast", "paper"])
@pytest.mark.parametrize("task", ["seq2seq", "bert", "gpt"])
def test_run_yaml_repeats_a_run_bit_for_bit(task, recipe, files, tmp_path):
    options = {"recipe": recipe, "config_overrides": SMALL + ",dropout=0.1", "max_steps": 4}
    tercet.train(task, train_file=data(files, task), output_dir=tmp_path / "first", **options)
    tercet.train(task, options=tmp_path / "first/run.yaml", output_dir=tmp_path / "again")
    close(*(load_file(tmp_path / name / "model.safetensors") for name in ("first", "again")), 0)
    config = json.loads((tmp_path / "first/config.json").read_text())
    assert config["mlp_bias"] == (recipe == "paper")
    assert config["attention_bias"] == (recipe == "paper" or task != "gpt")


@pytest.mark.slow
def test_evaluations_leave_training_alone(files, tmp_path):
    options = {"train_file": files.text, "config_overrides": SMALL + ",dropout=0.1", "max_steps": 6, "logging_steps": 1}
    for every in (2, 100):
        tercet.train("gpt", output_dir=tmp_path / str(every), eval_steps=every, **options)
    assert torch.equal(losses(tmp_path / "2"), losses(tmp_path / "100"))


@torch.compiler.set_stance("default", force_backend="aot_eager")
@pytest.mark.slow
def test_compiled_blocks_learn_the_same(files, tmp_path):
    """The captured graphs are run as they are. Building their kernels takes a minute, which a benchmark spends."""
    options = {"train_file": files.text, **EXACT, "max_steps": 3, "max_seq_length": 16}
    graphs = []
    for compiled in (False, True):
        torch._dynamo.utils.counters.clear()  # they count over the whole process, earlier tests included
        tercet.train("gpt", output_dir=tmp_path / str(compiled), torch_compile=compiled, **options)
        graphs.append(torch._dynamo.utils.counters["stats"]["unique_graphs"])
    assert graphs[0] == 0 < graphs[1]
    close(losses(tmp_path / "True"), losses(tmp_path / "False"), 1e-4)


@pytest.mark.slow
def test_limits_by_epochs_and_by_minutes(files, tmp_path):
    options = {"train_file": files.text, "config_overrides": SMALL}
    assert tercet.train("gpt", output_dir=tmp_path / "epochs", num_train_epochs=2, **options)["epochs"] == 2
    assert tercet.train("gpt", output_dir=tmp_path / "minutes", max_minutes=1e-6, **options)["steps"] == 1


@pytest.mark.slow
def test_without_a_limit_a_run_stops_by_itself_and_delivers_its_best(cli, tmp_path):
    training = write_lines(tmp_path / "train.txt", ["abcdefgh" * 5] * 150)
    validation = write_lines(tmp_path / "validation.txt", ["hgfedcba" * 5] * 5)  # only gets worse
    given = ["--train_file", training, "--validation_file", validation, "--tokenizer_type", "char"]
    run = cli("train", "gpt", *given, "--config_overrides", SMALL, "--output_dir", tmp_path / "model")
    metrics, seen = json.loads(run.out), [line["eval_loss"] for line in log(tmp_path / "model") if "eval_loss" in line]
    assert "at the latest" in run.err
    assert metrics["epochs"] < yaml.safe_load((tmp_path / "model/run.yaml").read_text())["num_train_epochs"]
    assert metrics["loss"] == min(seen) < seen[-1]
    delivered = json.loads(cli("evaluate", tmp_path / "model", "--validation_file", validation).out)
    assert delivered["loss"] == pytest.approx(min(seen))


@pytest.mark.slow
def test_gradients_are_clipped(files, tmp_path):
    """With a large ε, Adam's step is proportional to the gradient, so a tiny clipping norm must stop the learning."""
    options = {
        "train_file": files.text,
        "optimizer": "adamw",
        "adam_epsilon": 1,
        "learning_rate": 0.5,
        "weight_decay": 0,
    }
    free, clipped = (
        tercet.train("gpt", output_dir=tmp_path / str(norm), max_grad_norm=norm, **options, **EXACT)
        for norm in (0, 1e-6)
    )
    untrained = tercet.train("gpt", output_dir=tmp_path / "still", **options | {"learning_rate": 1e-30}, **EXACT)
    assert clipped["loss"] == pytest.approx(untrained["loss"], abs=1e-3)
    assert free["loss"] < clipped["loss"] - 0.3


@pytest.mark.slow
def test_training_in_bf16(files, tmp_path):
    rough, exact = (
        tercet.train("gpt", train_file=files.text, output_dir=tmp_path / name, **EXACT | {"precision": name})["loss"]
        for name in ("bf16", "fp32")
    )
    assert rough != exact
    assert math.isclose(rough, exact, rel_tol=0.01)


def test_a_model_is_never_overwritten_unasked(files, tmp_path):
    options = {"train_file": files.text, "output_dir": tmp_path, "config_overrides": SMALL, "max_steps": 1}
    tercet.train("gpt", **options)
    weights = (tmp_path / "model.safetensors").read_bytes()
    with pytest.raises(tercet.TercetError, match="--overwrite_output_dir"):
        tercet.train("gpt", seed=1, **options)
    with pytest.raises(tercet.TercetError, match="diverged"):
        tercet.train("gpt", overwrite_output_dir=True, **options | {"learning_rate": 1e30, "max_steps": 30})
    assert (tmp_path / "model.safetensors").read_bytes() == weights
    tercet.train("gpt", seed=1, overwrite_output_dir=True, **options)
    assert (tmp_path / "model.safetensors").read_bytes() != weights


def test_pairs_that_do_not_fit_are_counted(tmp_path):
    pairs = write_lines(tmp_path / "pairs.tsv", [f"{number}\t{number}" for number in range(30)] + ["long " * 9 + "\tx"])
    validation = write_lines(tmp_path / "validation.tsv", ["1\t1"])
    options = {"max_seq_length": 8, "max_steps": 1, "config_overrides": SMALL, "columns": "1,2"}
    metrics = tercet.train(
        "seq2seq", train_file=pairs, validation_file=validation, output_dir=tmp_path / "model", **options
    )
    assert metrics["skipped"] == {"pairs longer than 8 tokens (--max_seq_length)": 1}


@pytest.mark.slow
def test_the_manuals_command_for_ten_million_pairs(cli, tmp_path, monkeypatch):
    block = (ROOT / "docs/training.md").read_text("utf-8").partition("scripts/train_seq2seq.py")[2].partition("```")[0]
    monkeypatch.chdir(tmp_path)
    for name in ("train.en", "train.zh"):
        write_lines(tmp_path / name, map(str, range(20)))
    cli("train", "seq2seq", *block.replace("\\", "").split(), "--max_steps", 1)
    config, run = (yaml.safe_load((tmp_path / "en-zh" / name).read_text()) for name in ("config.json", "run.yaml"))
    assert (config["hidden_size"], config["decoder_layers"], config["norm_placement"]) == (512, 6, "pre")
    assert run["batch_tokens"] // run["gradient_accumulation_steps"] == 4096
    assert log(tmp_path / "en-zh")[0]["learning_rate"] == 0.001 / 4000


@pytest.mark.parametrize("steps", [1, 30])
@pytest.mark.parametrize("task", ["seq2seq", "bert", "gpt"])
def test_broken_weights_end_as_divergence_wherever_they_are_first_used(task, steps, files, tmp_path):
    options = {"train_file": data(files, task), "config_overrides": SMALL, "warmup_steps": 0, "eval_steps": 4}
    with pytest.raises(tercet.TercetError, match="diverged"):
        tercet.train(task, output_dir=tmp_path, recipe="paper", learning_rate=1e36, max_steps=steps, **options)
