"""Each write of each command fails in turn. The folder then holds one whole result, and the user's files."""

import errno
import json
import os
import resource
import shutil
from contextlib import contextmanager, suppress
from itertools import count

import pytest
from failing_writes import before_each_write
from helpers import ROOT, sentences, write_lines

import tercet
from tercet.storage.files import checksum, list_files
from tercet.storage.output_folder import claim_folder

pytestmark = pytest.mark.faults

USERS_FILES = ("model_backup.safetensors", "tercet_notes.py", "tercet_part_mine.py", "vocab.txt", "mine/config.json")
TIMED = ("log.jsonl", "metrics.json", "results.json", "report.html", ".tercet_files.json")  # they differ between runs
TINY = "--config_overrides hidden_size=8,num_attention_heads=1,num_hidden_layers=1 --tokenizer_type char"
TRAIN = f"train gpt --train_file {{text}} {TINY} --max_seq_length 8 --batch_tokens 16 --output_dir {{out}}"
TOKENIZER = "tokenizer --train_file {text} --output_dir {out} --overwrite_output_dir"
CONVERT = "convert {model} {out} --overwrite_output_dir"
COMPARE = f"compare gpt --train_file {{text}} {TINY} --max_seq_length 8 --max_steps 1 --seeds 1 --output_dir {{out}}"
# The command that leaves the old result, and the one that replaces it.
COMMANDS = {
    "train": (f"{TRAIN} --max_steps 1 --overwrite_output_dir", f"{TRAIN} --max_steps 2 --overwrite_output_dir"),
    "tokenizer": (f"{TOKENIZER} --tokenizer_type char", f"{TOKENIZER} --tokenizer_type wordpiece"),
    "convert": (f"{CONVERT} --to tercet", f"{CONVERT} --to transformers"),
    "predict": tuple(f"predict {{judge}} --input {{text}} --output {{out}}/a.jsonl --header {one}" for one in (0, 1)),
    "translate": tuple(
        f"translate {{translator}} --input {{text}} --output {{out}}/a.csv --header {one}" for one in (0, 1)
    ),
    "embed": tuple(f"embed {{judge}} --input {{text}} --output {{out}}/a.npy --header {one}" for one in (0, 1)),
    "inspect": tuple(f"inspect {{model}} --text {text} --output {{out}}/page.html" for text in ("red", "cat")),
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    text = write_lines(folder / "text.txt", map(" ".join, sentences(12)))
    shape = "hidden_size=8,num_attention_heads=1,num_hidden_layers=1"
    options = {"config_overrides": shape, "tokenizer_type": "char", "max_seq_length": 8, "max_steps": 1}
    tercet.train("gpt", train_file=text, output_dir=folder / "model", recipe="paper", **options)
    rows = [(" ".join(words), words[1]) for words in sentences(30)]
    tercet.train("classify", train_file=rows, output_dir=folder / "judge", **options)
    return {"text": text, "translator": ROOT / "tests/format_1/translation"} | {
        name: folder / name for name in ("model", "judge")
    }


def contents(folder):
    names = [name for name in list_files(folder) if not name.startswith(("checkpoints/", ".saving", ".lock"))]
    return {name: (folder / name).read_bytes() for name in names}


class Replacement:
    """A folder with an old result and a user's files, and the command that replaces that result."""

    def __init__(self, name, inputs, tmp_path, capsys):
        self.folder, self.original, self.capsys = tmp_path / "out", tmp_path / "original", capsys
        first, self.command = (
            [word.format(out=self.folder, **inputs) for word in one.split()] for one in COMMANDS[name]
        )
        assert self.run(first) == 0
        for file in USERS_FILES:
            (self.folder / file).parent.mkdir(exist_ok=True)
            (self.folder / file).write_text(file)
        shutil.copytree(self.folder, self.original)
        self.old = contents(self.folder)
        assert self.run() == 0
        self.new = contents(self.folder)
        assert self.old != self.new
        assert all(self.new[file] == file.encode() for file in USERS_FILES)
        self.backups = {name: content for name, content in self.new.items() if ".backup." in name}
        assert list(self.backups.values()) == [self.old[one.replace(".backup.", ".")] for one in self.backups]
        assert len(self.backups) == ("--output" in self.command)

    def run(self, command=None):
        try:
            tercet.cli.main.main(command or self.command)
        except SystemExit as stop:
            return stop.code
        return 0

    def reset(self):
        shutil.rmtree(self.folder)
        shutil.copytree(self.original, self.folder)
        self.capsys.readouterr()

    def held_by(self, folder, killed=False):
        found = contents(folder)
        if found == self.old or (killed and found == self.old | self.backups):
            return "old"
        assert found.keys() == self.new.keys()
        for name, content in found.items():
            assert content != self.old.get(name) if name in TIMED else content == self.new[name], name
        return "new"

    def check_ending(self, status):
        """A failed write ends the command with its cure, unless it was only tidying up."""
        if status:
            assert status == 2
            assert "Free some space" in self.capsys.readouterr().err.splitlines()[-1]
        assert self.held_by(self.folder) == ("old" if status else "new")


@pytest.fixture(params=COMMANDS)
def replacement(request, inputs, tmp_path, capsys, monkeypatch):
    """A model's dozens of code files are all written alike, so one stands for them."""
    monkeypatch.setattr("tercet.portable.modules_of", lambda config, head: [])
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    return Replacement(request.param, inputs, tmp_path, capsys)


def fail_write(number, failed):
    writes = count()

    def action(path):
        if next(writes) == number:
            failed.append(path)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    return action


@contextmanager
def files_of_at_most(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_write_that_fails_leaves_one_whole_result(replacement):
    failed = []
    for number in count():
        replacement.reset()
        with before_each_write(replacement.folder, fail_write(number, failed)):
            status = replacement.run()
        replacement.check_ending(status)
        if len(failed) == number:
            break
    assert len(failed) >= 3

    # The system also cuts files short, and those that a library writes without Python.
    for name, content in replacement.new.items():
        if name.endswith((".safetensors", "tokenizer.json", ".html")) and name not in (
            *USERS_FILES,
            *replacement.backups,
        ):
            replacement.reset()
            with files_of_at_most(len(content) - 1):
                status = replacement.run()
            assert status
            replacement.check_ending(status)


def test_a_kill_at_any_write_leaves_one_whole_result_for_the_next_command(replacement, tmp_path):
    frozen = []
    replacement.reset()

    def freeze(path):
        frozen.append(shutil.copytree(replacement.folder, tmp_path / str(len(frozen))))

    with before_each_write(replacement.folder, freeze):
        assert replacement.run() == 0
    for folder in frozen:
        if (folder / "config.json").exists():  # whatever loads is whole, also before the next command
            replacement.held_by(folder, killed=True)
        with claim_folder(folder, overwrite=True):
            replacement.held_by(folder, killed=True)
    assert replacement.held_by(frozen[0]) == "old"


def test_a_comparison_whose_write_fails_leaves_the_whole_table_of_its_runs_so_far(inputs, cli, tmp_path):
    """It writes its results after each run, so an unfinished comparison is neither the old result nor the new one."""
    command = f"{COMPARE} --vary dropout=0,0.1".format(out=tmp_path, **inputs).split()
    cli(*command)
    failed = []
    for number in count():
        with before_each_write(tmp_path, fail_write(number, failed)), suppress(SystemExit):
            tercet.cli.main.main(command)
        listed = json.loads((tmp_path / ".tercet_files.json").read_text())
        assert listed == {name: checksum(tmp_path / name) for name in ("results.md", "results.json", "curves.svg")}
        if len(failed) == number:
            break
    assert len(failed) >= 3
