import shutil

import pytest
import transformers
from helpers import ROOT, randomize, run_python

from tercet.tokenization.templates import AS_TEXT
from tercet.translation.ctranslate2_engine import open_ctranslate2

LINES = "red cat runs today.\n\ndog.\n" + "blue bird. " * 40 + "\n"
ENGINE = ("--engine", "ctranslate2")


@pytest.mark.parametrize("more", [(), ("--quantization", "int8")])
@pytest.mark.parametrize("beams", [1, 4])
def test_ctranslate2_translates_as_torch_does(beams, more, cli, translator):
    found = cli("translate", translator.folder, "--num_beams", beams, *ENGINE, *more, stdin=LINES).out
    assert found == "红猫跑今。\n\n狗。\n" + "蓝鸟。" * 40 + "\n"


def test_a_model_is_converted_once_and_again_when_it_changes(cli, translator, tmp_path, monkeypatch):
    monkeypatch.setenv("TERCET_CACHE", str(tmp_path / "cache"))
    folder = shutil.copytree(translator.folder, tmp_path / "model")
    converted = ["Converting" in cli("translate", folder, *ENGINE, stdin="dog.").err for _ in range(2)]
    randomize(transformers.AutoModelForSeq2SeqLM.from_pretrained(translator.folder)).save_pretrained(folder)
    converted.append("Converting" in cli("translate", folder, *ENGINE, stdin="dog.").err)
    assert converted == [True, False, True]


def test_an_output_that_reaches_the_limit_is_reported(cli, translator):
    run = cli("translate", translator.folder, *ENGINE, "--max_new_tokens", 2, stdin="red cat runs today.")
    assert run.out == cli("translate", translator.folder, "--max_new_tokens", 2, stdin="red cat runs today.").out
    assert "stopped at the length limit" in run.err


def test_a_missing_extra_names_its_install_command(cli, translator, monkeypatch):
    monkeypatch.setattr("tercet.errors.find_spec", lambda name: None)
    assert "pip install '.[ctranslate2]'" in cli("translate", translator.folder, *ENGINE, status=2).err


COMMAND = "import tercet_command; tercet_command.main()"


def test_a_converted_model_starts_without_torch_and_transformers(cli, translator, tmp_path):
    expected = cli("translate", translator.folder, *ENGINE, stdin=LINES).out
    command = (
        "import sys; sys.modules.update(torch=None, transformers=None); " + COMMAND,
        "translate",
        translator.folder,
    )
    assert run_python("-c", *command, *ENGINE, "--device", "cpu", input=LINES, cwd=ROOT).stdout == expected
    (tmp_path / "in.md").write_text("# dog.\n")
    run_python("-c", *command, *ENGINE, "--input", tmp_path / "in.md", "--output", tmp_path / "out.md", cwd=ROOT)
    assert (tmp_path / "out.md").read_text("utf-8") == "# 狗。\n"


@pytest.mark.slow
def test_a_command_that_starts_without_torch_loads_it_to_convert(translator, tmp_path, monkeypatch):
    monkeypatch.setenv("TERCET_CACHE", str(tmp_path))
    run = run_python("-c", COMMAND, "translate", translator.folder, *ENGINE, input="dog.", cwd=ROOT)
    assert run.stdout == "狗。\n" and run.stderr.startswith("Converting") and run.stderr.count("\n") == 1


@pytest.mark.parametrize("limit", [{}, {"truncation": True, "max_length": 6}])
def test_the_cached_tokenizer_is_the_folders(translator, limit):
    bare = open_ctranslate2(translator.folder, None, None).tokenizer
    whole = transformers.AutoTokenizer.from_pretrained(translator.folder)
    assert not isinstance(bare, transformers.PreTrainedTokenizerBase)
    for text in ("red cat </s> runs , today .", " 狗🙂\tx "):
        ids = whole(text, **AS_TEXT, **limit)["input_ids"]
        assert bare(text, **AS_TEXT, **limit)["input_ids"] == ids
        assert bare.decode(ids, skip_special_tokens=True) == whole.decode(ids, skip_special_tokens=True)
