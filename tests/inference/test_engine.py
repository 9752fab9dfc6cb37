import shutil

import pytest
import transformers
from helpers import randomize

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
