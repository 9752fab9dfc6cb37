"""--output keeps the file that was there, whatever goes wrong."""

import errno
import os
from pathlib import Path

import pytest
from helpers import write_lines

import tercet
from tercet.storage.files import replacing_output


def write(path, text):
    with replacing_output(path) as new:
        new.write_text(text)


def texts_in(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize("has_links", [True, False])
def test_each_different_file_is_kept_once(has_links, tmp_path, monkeypatch):
    def refuse(*paths):
        raise OSError(errno.EPERM, "This disk has no links")

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    for text in ("", "one", "two", "two", "three"):
        write(tmp_path / "a.csv", text)
    assert texts_in(tmp_path) == {"a.csv": "three", "a.backup.csv": "one", "a.backup2.csv": "two"}


@pytest.mark.parametrize("is_replaced", [False, True])
def test_ctrl_c_at_the_last_moment_loses_nothing(is_replaced, tmp_path, monkeypatch):
    def interrupted(new, target):
        if is_replaced:
            os.replace(new, target)
        raise KeyboardInterrupt

    write(tmp_path / "a.csv", "old")
    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "a.csv", "new")
    assert texts_in(tmp_path) == ({"a.csv": "new", "a.backup.csv": "old"} if is_replaced else {"a.csv": "old"})


@pytest.mark.parametrize(("command", "name"), [("translate", "a.csv"), ("translate", "a.xlsx"), ("inspect", "a.html")])
def test_a_command_keeps_the_users_file(command, name, translator, cli, tmp_path):
    (output := tmp_path / name).write_text("mine")
    given = ("--text", "dog.") if command == "inspect" else ("--input", write_lines(tmp_path / "in.txt", ["dog."]))
    run = cli(command, translator.folder, *given, "--output", output)
    assert output.with_stem("a.backup").read_text() == "mine"
    assert f"is kept as a.backup{output.suffix}" in run.err


def test_pages_beside_a_model_are_kept_only_if_they_were_edited(translator, tmp_path):
    (tmp_path / "config.json").write_bytes(Path(translator.folder, "config.json").read_bytes())
    dog, cat = (tercet.inspect(translator.folder, text) for text in ("dog.", "cat."))
    for report in (dog, cat, dog):
        report.save(tmp_path / "report.html")
    assert not list(tmp_path.glob("*.backup*"))
    (tmp_path / "report.html").write_bytes(edited := b"My note" + (tmp_path / "report.html").read_bytes())
    cat.save(tmp_path / "report.html")
    assert (tmp_path / "report.backup.html").read_bytes() == edited
