"""Whatever is saved has the permissions that the umask asks for."""

import os
import shutil
import stat
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import ROOT, small_model

import tercet
from tercet.training.checkpoints.manager import find_checkpoint

pytestmark = pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")
STORED = ROOT / "tests/format_1"


@pytest.fixture(params=[0o022, 0o007, 0o077], ids=oct)
def umask(request):
    usual = os.umask(request.param)
    yield request.param
    os.umask(usual)


def wrong_modes(folder, umask):
    modes = {path: stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.rglob("*"))}
    return {path: oct(mode) for path, mode in modes.items() if mode != (0o777 if path.is_dir() else 0o666) & ~umask}


@pytest.mark.parametrize("umask", [0o002], indirect=True)
def test_a_run_with_its_checkpoints_and_its_adapter(umask, files, tmp_path):
    options = {"model_name_or_path": STORED / "chat", "train_file": files.text, "max_steps": 2, "save_steps": 1}
    tercet.train("gpt", output_dir=tmp_path / "run", lora_r=2, max_eval_samples=2, **options)
    names = {path.name for path in tmp_path.rglob("*.safetensors")}
    assert {"model.safetensors", "adapter_model.safetensors", "trained.safetensors", "optimizer.safetensors"} < names
    assert not wrong_modes(tmp_path / "run", umask)


@pytest.mark.parametrize("umask", [0o027], indirect=True)
@pytest.mark.parametrize("target", ["tercet", "transformers", "ctranslate2", "gguf", "onnx"])
def test_a_conversion(target, umask, tmp_path):
    destination = tmp_path / ("new/model.gguf" if target == "gguf" else "new")
    tercet.convert(STORED / ("fill-mask" if target == "onnx" else "chat"), destination, to=target)
    assert not wrong_modes(tmp_path / "new", umask)


@pytest.mark.parametrize("options", [{}, {"max_shard_size": 20_000}, {"variant": "fp32"}])
def test_save_pretrained_which_leaves_the_users_files_alone(options, umask, tmp_path):
    (folder := tmp_path / "model").mkdir()
    (folder / "model_mine.safetensors").touch(0o400)
    for _ in range(2):
        small_model("gpt").save_pretrained(folder, **options)
        assert wrong_modes(folder, umask) == {folder / "model_mine.safetensors": "0o400"}


@contextmanager
def unreadable(path):
    """Take the right to read `path` away. Root may read anything, so it becomes another user meanwhile."""
    path.chmod(0)
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.parametrize(
    ("source", "read"),
    [
        ("chat", lambda name: tercet.generate(name, "Hi")),
        ("chat", lambda name: tercet.TercetGPTForCausalLM.from_pretrained(name)),
        ("checkpoints/step-00000020", lambda name: find_checkpoint(name, "")),
    ],
)
def test_weights_that_may_not_be_read_are_not_called_missing(source, read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in (tmp_path, shutil.copytree(STORED / source, Path("copy")), *Path("copy").iterdir()):
        path.chmod(0o755)
    read("copy")
    with unreadable(Path("copy/model.safetensors")), pytest.raises(tercet.TercetError) as refusal:
        read("copy")
    assert "Cannot read copy/model.safetensors: permission denied" in str(refusal.value)
