"""An output folder holds one whole result, and the user's own files stay."""

import json
import os
import shutil
import signal

import pytest
from helpers import ROOT, SMALL, write_lines

import tercet
from tercet.storage.cache import cached_entry, list_cache
from tercet.storage.files import list_files


def train(files, folder, **options):
    return tercet.train("gpt", **{"train_file": files.text, "output_dir": folder, "config_overrides": SMALL} | options)


def contents(folder):
    return {name: (folder / name).read_bytes() for name in list_files(folder) if not name.startswith("checkpoints")}


def test_resuming_keeps_a_backup_and_does_not_read_its_own_folder_as_data(files, tmp_path):
    shutil.copy(files.text, tmp_path / "text.txt")
    first = train(files, folder := tmp_path / "model", train_file=tmp_path, max_steps=1)
    shutil.copy(folder / "model.safetensors", folder / "checkpoints/step-00000001/mine.bin")
    os.rename(shutil.copy(folder / "model.safetensors", tmp_path / ".copy"), tmp_path / ".backup")
    second = train(files, folder, train_file=tmp_path, max_steps=2, resume_from_checkpoint="latest")
    assert second["train_examples"] == first["train_examples"]
    shutil.copy(tmp_path / ".backup", folder / "model_backup.safetensors")
    train(files, folder, max_steps=1, overwrite_output_dir=True)
    assert (folder / "model_backup.safetensors").read_bytes() == (tmp_path / ".backup").read_bytes()
    assert len(list(folder.glob("checkpoints/*/mine.bin"))) == 1


def test_a_run_that_diverges_leaves_the_old_result_whole(files, tmp_path):
    train(files, tmp_path, max_steps=1)
    before = contents(tmp_path)
    with pytest.raises(tercet.TercetError, match="diverged"):
        train(files, tmp_path, max_steps=60, learning_rate=1e30, overwrite_output_dir=True)
    assert contents(tmp_path) == before


def test_converting_over_a_folder_of_format_1_leaves_none_of_its_files(gpt, tmp_path):
    folder = shutil.copytree(ROOT / "tests/format_1/with_code/translation", tmp_path / "old")
    (folder / "tercet_notes.py").write_text("mine")
    tercet.convert(ROOT / "tests/format_1/chat", folder, to="transformers", overwrite_output_dir=True)
    fresh = tercet.convert(ROOT / "tests/format_1/chat", tmp_path / "fresh", to="transformers")
    assert set(list_files(folder)) == {*list_files(fresh), "tercet_notes.py"}


def test_an_edited_file_is_kept_under_another_name(files, tmp_path):
    train(files, tmp_path, max_steps=1)
    (tmp_path / "generation_config.json").write_text('{"max_length": 5}')
    train(files, tmp_path, max_steps=1, overwrite_output_dir=True)
    assert json.loads((tmp_path / "generation_config.backup.json").read_text()) == {"max_length": 5}


def test_a_tokenizer_is_not_written_over_a_models(gpt, files):
    with pytest.raises(tercet.TercetError, match="works only with its own tokenizer"):
        tercet.train_tokenizer(train_file=files.text, output_dir=gpt.folder, overwrite_output_dir=True)


def test_a_closed_terminal_writes_a_checkpoint(files, tmp_path, monkeypatch):
    class HangUp(tercet.Callback):
        def on_step_end(self, trainer, step):
            os.kill(os.getpid(), signal.SIGHUP)

    monkeypatch.setattr(os, "dup2", lambda *descriptors: None)  # the test's own output stays open
    with pytest.raises(SystemExit, match=str(128 + signal.SIGHUP)):
        train(files, tmp_path, max_steps=50, callbacks=[HangUp()])
    assert [path.name for path in tmp_path.glob("checkpoints/step-*")] == ["step-00000001"]


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("TERCET_CACHE", str(tmp_path))
    monkeypatch.setenv("TERCET_CACHE_GB", "0.00001")
    for number in (*range(12), 0, 12):
        cached_entry("test", number, str(number), lambda folder: (folder / "data").write_bytes(bytes(1000)))
    assert sorted(int(entry["about"]) for entry in list_cache()) == [0, *range(4, 13)]


@pytest.mark.parametrize(("task", "rate"), [("gpt", 1e-9), ("tag", 1e-2)])
def test_a_run_that_learnt_nothing_says_so(task, rate, cli, tmp_path):
    """Nothing shows which of the equal sentences have the entity."""
    rows = [{"text": "abcdefgh", "tags": ["O" if number % 8 else "B-X", *"O" * 7]} for number in range(40)]
    path = write_lines(tmp_path / "a.jsonl", rows)
    flags = "--config_overrides", SMALL, "--output_dir", tmp_path / "out", "--max_steps", 10, "--learning_rate", rate
    run = cli("train", task, "--train_file", path, "--validation_file", path, *flags)
    assert "learnt nothing" in run.err and "learnt nothing" in json.loads(run.out)["warning"]
