"""The programs in examples/ run on two processes, learn, and save a folder that loads."""

import ast
import os
import re

import pytest
import torch
from helpers import CHINESE, LOOPBACK, ROOT, WORDS, free_port, run_python, sentences, write_lines
from transformers import AutoModelForCausalLM, AutoTokenizer, pipeline

import tercet

EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
LINES = [" ".join(words) + " ." for words in sentences(400)]


def train_on_two_processes(name, lines, folder, *flags):
    launch = "-m accelerate.commands.launch --multi_gpu --num_processes 2 --num_machines 1 --main_process_ip 127.0.0.1"
    program = ROOT / f"examples/{name}.py", "--train_file", write_lines(folder / "data.txt", lines)
    flags = "--output_dir", folder / "model", "--per_device_train_batch_size", 8, *flags
    environment = os.environ | LOOPBACK | {"ACCELERATE_USE_CPU": "true"}
    printed = run_python(*launch.split(), "--main_process_port", free_port(), *program, *flags, env=environment).stdout
    assert "on 2 process(es)" in printed
    losses = list(map(float, re.findall(r"loss (\S+)", printed)))
    assert losses[-1] < losses[0]
    return str(folder / "model")


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_is_short_and_uses_only_public_names(path):
    code = path.read_text("utf-8")
    nodes = list(ast.walk(ast.parse(code)))
    used = {one.attr for one in nodes if isinstance(one, ast.Attribute) and ast.unparse(one.value) == "tercet"}
    assert set() < used <= set(tercet.__all__)
    assert not re.search(r"from tercet|import tercet\.", code)
    assert code.count("\n") <= 95


@pytest.mark.slow
def test_the_bert_learns_which_kind_of_word_belongs_in_a_gap(tmp_path):
    folder = train_on_two_processes("bert", LINES, tmp_path, "--num_train_epochs", 4, "--mlm_probability", 0.3)
    fill = pipeline("fill-mask", folder, top_k=1)
    assert fill("red [MASK] runs today .")[0]["token_str"] in WORDS[3:6]
    assert fill("red cat [MASK] today .")[0]["token_str"] in WORDS[6:9]


@pytest.mark.slow
def test_the_gpt_learns_which_kind_of_word_comes_next(tmp_path):
    folder = train_on_two_processes("gpt", LINES, tmp_path, "--max_length", 16)
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        output = model.generate(**tokenizer("red cat", return_tensors="pt"), max_new_tokens=3, do_sample=False)
    _, _, verb, adverb, *_ = tokenizer.decode(output[0]).split()
    assert verb in WORDS[6:9] and adverb in WORDS[9:]


@pytest.mark.slow
def test_the_translator_learns_to_translate(tmp_path):
    folder = train_on_two_processes("seq2seq", [f"{word}\t{CHINESE[word]}" for word in WORDS] * 24, tmp_path)
    translations = pipeline("translation", folder, trust_remote_code=True)(WORDS)
    assert [one["translation_text"] for one in translations] == [CHINESE[word] for word in WORDS]
