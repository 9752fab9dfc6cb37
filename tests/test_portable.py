"""A saved folder works where tercet cannot be imported. `make check-install` repeats this where it is not installed."""

import json
import os
from pathlib import Path

import pytest
from every_task import train_every_task
from helpers import ROOT, WITHOUT_TERCET, run_python, snippet_of

from tercet.portable import find_modules


@pytest.mark.slow
def test_every_task_loads_runs_and_saves_again_without_the_package_and_so_does_its_cards_snippet(tmp_path):
    folders = train_every_task(tmp_path / "models")
    script = (ROOT / "tests/use_folders.py").read_text("utf-8")
    expected = {}
    exec(script, expected)
    snippets = "".join(snippet_of(Path(folder, "README.md").read_text("utf-8")) for folder in folders)
    environment = os.environ | {"HF_MODULES_CACHE": str(tmp_path / "modules")}
    program = WITHOUT_TERCET + snippets + script
    printed = run_python("-c", program, tmp_path / "copies", *folders, env=environment, cwd=tmp_path / "models").stdout
    *from_snippets, found = printed.splitlines()
    assert len(from_snippets) == len(folders)
    expected["compare"](json.loads(found), expected["use_all"](folders, with_package=True))


@pytest.mark.slow
def test_importing_the_package_does_not_import_datasets_or_evaluate():
    program = "import sys, tercet.training.run; print([*sys.modules.keys() & {'datasets', 'evaluate'}])"
    assert run_python("-c", program).stdout.strip() == "[]"


def test_two_copied_modules_cannot_have_one_name(tmp_path):
    for package in ("layers", "attention"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "norms.py").write_text("from ..start import name\n")
    (tmp_path / "start.py").write_text("from .layers.norms import one\n")
    assert set(find_modules(tmp_path / "start.py")) == {"tercet_start", "tercet_norms"}
    (tmp_path / "start.py").write_text("from .layers.norms import one\nfrom .attention.norms import other\n")
    with pytest.raises(RuntimeError, match="both be copied as tercet_norms"):
        find_modules(tmp_path / "start.py")
