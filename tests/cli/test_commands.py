import json
import re
import sys
from importlib import metadata
from pathlib import Path

import pytest
from helpers import WORDS, run_python, write_lines
from transformers import AutoTokenizer

import tercet
from tercet.cli.main import COMMANDS, parse
from tercet.tasks.registry import TASKS, options_of


@pytest.mark.slow
def test_the_demo_learns_to_read_dates(tmp_path):
    lines = run_python(Path(sys.executable).with_name("tercet"), "demo", cwd=tmp_path).stdout.splitlines()
    assert "<html" in (tmp_path / lines.pop().rpartition(" ")[2]).read_text()
    readings = [line.partition("2026-6-12 → ")[2] for line in lines[:-1]]
    assert readings[0] != readings[-1] == "二〇二六年六月十二日"
    metrics = json.loads((tmp_path / "runs/demo/metrics.json").read_text())
    assert metrics["test_exact_match"] >= 0.995
    assert f"{metrics['test_exact_match']:.1%}" in lines[-1]
    assert 100_000 < metrics["parameters"] < 1_000_000
    found = tercet.pipeline("translation", tmp_path / "runs/demo")(["2026-12-6", "26-6-12"])
    assert [result["translation_text"] for result in found] == ["二〇二六年十二月六日", "二〇二六年六月十二日"]


def test_translate_gives_one_line_for_each_line_in_order(cli, translator, tmp_path):
    lines = ["red cat runs today.", "", "dog.", "  ", "blue bird. " * 100, "cat\u2028dog"]
    from_input = cli("translate", translator.folder, "--batch-size", 2, stdin="\n".join(lines)).out
    assert from_input.split("\n")[:5] == ["红猫跑今。", "", "狗。", "", "蓝鸟。" * 100]
    assert from_input.count("\n") == 6
    assert cli("translate", translator.folder, "--input", write_lines(tmp_path / "in.txt", lines)).out == from_input


def test_generate_goes_on_past_the_position_table(cli, gpt):
    text = cli("generate", gpt.folder, "red cat", "--max_new_tokens", 150, "--temperature", 0).out
    assert text.startswith("red cat ")
    assert len(AutoTokenizer.from_pretrained(gpt.folder).encode(text[:-1])) == 152
    sentence = " ".join(f"({'|'.join(WORDS[start : start + 3])})" for start in range(0, 12, 3))
    assert len(re.findall(sentence, text)) >= 25


def test_a_seed_repeats_a_sample(cli, gpt):
    first, again, other = (
        cli("generate", gpt.folder, "", "--seed", seed, "--max_new_tokens", 30).out for seed in (1, 1, 2)
    )
    assert first == again != other


def test_fill_mask_prints_a_token_and_its_probability_a_line(cli, bert):
    rows = [
        line.split("\t")
        for line in cli("fill-mask", bert.folder, "red cat runs here. blue [MASK] sings today.").out.splitlines()
    ]
    probabilities = [float(probability) for _, probability in rows]
    assert {token for token, _ in rows[:3]} == {"cat", "dog", "bird"}
    assert probabilities == sorted(probabilities, reverse=True)


def test_evaluate_prints_the_tasks_metrics(cli, translator, bert, gpt, files, tmp_path):
    sources, targets = (
        write_lines(tmp_path / "a.en", ["red cat.", "dog."]),
        write_lines(tmp_path / "a.zh", ["红猫。", "鸟。"]),
    )
    found = json.loads(
        cli("evaluate", translator.folder, "--validation_file", sources, "--validation_target_file", targets).out
    )
    assert (found["examples"], found["exact_match"]) == (2, 0.5)
    assert "tok:zh" in found["bleu_signature"]
    assert json.loads(cli("evaluate", bert.folder, "--validation_file", files.text).out)["accuracy"] > 0.3
    assert 0.2 < json.loads(cli("evaluate", gpt.folder, "--validation_file", files.text).out)["bits_per_byte"] < 0.5


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bpe", "unigram", "wordpiece", "char"])
def test_a_tokenizer_trained_alone_serves_a_later_run(kind, cli, files, tmp_path):
    cli("tokenizer", "--train_file", files.pairs, "--tokenizer_type", kind, "--output_dir", tmp_path / "tokenizer")
    alone = AutoTokenizer.from_pretrained(tmp_path / "tokenizer")
    assert {"红", "e"} <= set(alone.get_vocab())
    given = ["--tokenizer_name", tmp_path / "tokenizer", "--train_file", files.pairs, "--max_steps", 1]
    cli("train", "seq2seq", *given, "--output_dir", tmp_path / "model")
    used = AutoTokenizer.from_pretrained(tmp_path / "model")
    assert used.encode("red") == [*alone.encode("red", add_special_tokens=False), used.eos_token_id]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train gpt --output_dir OUT", "--train_file is required"),
        ("train gpt --train_file nowhere.txt --output_dir OUT", "Cannot read nowhere.txt"),
        ("train gpt --train_file TEXT --output_dir TEXT", "is not a writable folder"),
        ("train gpt --train_file TEXT --output_dir OUT --max_step 3", "unrecognized arguments: --max_step"),
        ("train gpt --train_file TEXT --output_dir OUT --max-steps 0", "--max_steps must be above 0"),
        ("train gpt --train_file TEXT --output_dir OUT --learning_rate fast", "--learning_rate must be a number"),
        ("train gpt --train_file TEXT --output_dir OUT --preset bert-base", "Unknown gpt preset 'bert-base'"),
        ("train gpt --train_file TEXT --output_dir OUT --whole_word_mask", "applies to bert, not to gpt"),
        ("train gpt --train_file TEXT --output_dir OUT --config_overrides hidden_size=30", "hidden_size (30)"),
        ("train gpt --train_file TEXT --output_dir OUT --config_overrides hiden_size=32", "Did you mean 'hidden_size'"),
        ("train gpt --train_file TEXT --output_dir OUT --config_overrides hidden_size=wide", "hidden_size"),
        ("train gpt --train_file TEXT --output_dir OUT --config_overrides dropout", "of the form a=1,b=2"),
        ("train gpt --train_file TEXT --output_dir OUT --options TEXT", "must map option names"),
        ("train gpt --train_file TEXT --output_dir OUT --model_name_or_path GPT --max_seq_length 64", "table of 32"),
        ("train gpt --train_file TEXT --output_dir OUT --model_name_or_path GPT --preset tiny", "cannot be combined"),
        ("train tag --train_file TEXT --output_dir OUT", "line 1"),
        ("train bert --train_file TEXT --output_dir OUT --model_name_or_path GPT", "needs a bert model, not a gpt"),
        ("translate GPT", "is a gpt model"),
        ("translate /no/such/folder", "neither a folder nor"),
        ("fill-mask BERT nothing", "has no [MASK]"),
        ("predict GPT", "no labels to predict"),
        ("generate GPT --chat hello", "no chat template"),
        ("evaluate GPT", "--validation_file is required"),
    ],
)
def test_a_mistake_ends_with_status_2_and_a_short_message(command, message, cli, files, gpt, bert, tmp_path):
    places = {"TEXT": files.text, "OUT": tmp_path / "out", "GPT": gpt.folder, "BERT": bert.folder}
    result = cli(*(places.get(word, word) for word in command.split()), status=2)
    assert message in result.err.splitlines()[-1]
    assert result.out == ""
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--help", 0, "fill-mask"),
        ("train --help", 0, "--max_minutes"),
        ("train gpt --learning_rat 1", 2, "Did you mean --learning_rate?"),
        ("trian", 2, "Did you mean train?"),
    ],
)
def test_the_installed_command_reads_its_options_before_it_loads_torch(arguments, status, message):
    result = run_python("-X", "importtime", Path(sys.executable).with_name("tercet"), *arguments.split(), check=False)
    loaded = {line.split()[-1] for line in result.stderr.splitlines() if line.startswith("import time:")}
    assert "tercet.cli.main" in loaded
    assert not loaded & {"torch", "transformers", "numpy", "huggingface_hub"}
    assert result.returncode == status
    assert message in result.stdout + result.stderr


def test_a_tasks_help_has_only_its_options_and_an_example_that_parses(cli):
    for name, spec in TASKS.items():
        text = cli("train", name, "--help").out
        assert set(re.findall(r"^  --(\w+)", text, re.MULTILINE)) == {"options", *options_of(spec)}
        (example,) = re.findall(r"^  tercet (train .*)", text, re.MULTILINE)
        assert parse(example.split())["task"] == name
    assert "--horizon" in text and "--vocab_size" not in text and "--whole_word_mask" not in text
    assert parse(["train", "gpt", "--whole-word-mask", "false"])["whole_word_mask"] == "false"


def test_the_version_is_that_of_the_package(cli):
    assert cli("--version").out == f"tercet {metadata.version('tercet')}\n"


def test_the_help_of_each_flag_gives_its_default():
    for command in COMMANDS.values():
        for name, settings in command.arguments.items():
            assert not name.startswith("--") or re.search("Default: |Required", settings["help"]), name
