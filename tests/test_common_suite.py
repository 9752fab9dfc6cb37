"""The three families pass the tests that transformers has for all its models."""

import json
import os
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
import transformers
from helpers import ROOT, run_python

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tercet-tests")


def common_tests():
    """Return a folder with the testers of the installed version. Only its source package has them."""
    folder = CACHE / f"transformers-{transformers.__version__}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as temporary:
            package = f"transformers=={transformers.__version__}"
            run_python("-m", "pip", "download", "--no-deps", "--no-binary", "transformers", "-d", temporary, package)
            (tests := Path(temporary, "tests")).mkdir()
            (tests / "__init__.py").touch()
            with tarfile.open(next(Path(temporary).glob("*.tar.gz"))) as source:
                for name in ("test_modeling_common.py", "test_configuration_common.py"):
                    (tests / name).write_bytes(source.extractfile(f"{folder.name}/tests/{name}").read())
            with suppress(OSError):  # another process may have been faster
                tests.rename(folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bert", "gpt", "seq2seq"])
def test_a_family_passes_and_skips_only_what_its_stock_model_skips(family):
    printed = run_python(ROOT / "tests/common_suite.py", common_tests(), family).stdout
    outcome = json.loads(printed.splitlines()[-1])
    assert not outcome["failed"], "\n".join(outcome["failed"].values())
    assert outcome["skipped_unlike_stock"] == {}
    assert {"test_config", "test_save_load", "test_training", "test_inputs_embeds"} <= set(outcome["passed"])
