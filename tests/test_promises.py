"""What was released stays: the public names, signatures and options, and the folders that users have saved.

`public_surface.json` may only grow. To add to it: python tests/test_promises.py
"""

import argparse
import inspect
import json
import os
import re
import shutil
from dataclasses import fields

import pytest
from every_task import TEXTS
from helpers import ROOT, WITHOUT_TERCET, close, run_python, write_lines
from safetensors.torch import load_file
from transformers import AutoModel, AutoModelForSeq2SeqLM, PreTrainedConfig
from use_folders import compare, use_all

import tercet
from tercet.cli.main import COMMANDS

PINNED = ROOT / "tests/public_surface.json"
METHODS = ("__init__", "__call__", "forward", "from_preset", "from_tokenizer", "add_words", "whole_word_ids")
METHODS += tuple(name for name in vars(tercet.Callback) if name.startswith("on_"))


def signature(function):
    """Each parameter with its default and, if it can be given by position, its place."""
    parameters = enumerate(inspect.signature(function).parameters.values())
    bare = ((place, one.replace(annotation=one.empty)) for place, one in parameters if one.name not in ("self", "cls"))
    return [f"{place}: {one}" if one.kind is one.POSITIONAL_OR_KEYWORD else str(one) for place, one in bare]


def surface():
    found = {"tercet": sorted(tercet.__all__)}
    for name in tercet.__all__:
        thing = getattr(tercet, name)
        if inspect.isfunction(thing):
            found[name] = signature(thing)
        elif issubclass(thing, PreTrainedConfig):
            stock = {field.name for field in fields(PreTrainedConfig)}
            found[name] = [f"{field.name}={field.default!r}" for field in fields(thing) if field.name not in stock]
        for method in METHODS if inspect.isclass(thing) else ():
            function = getattr(thing, method, None)
            generated = method == "__init__" and issubclass(thing, PreTrainedConfig)
            if getattr(function, "__module__", "").startswith("tercet") and not generated:
                found[f"{name}.{method}"] = signature(function)
    for module in COMMANDS:
        module.add_arguments(parser := argparse.ArgumentParser(add_help=False))
        names = [(action.option_strings or [action.dest])[0] for action in parser._actions]
        choices = [f"{name} {one}" for name, a in zip(names, parser._actions, strict=True) for one in a.choices or ()]
        found["tercet " + module.__name__.rpartition(".")[2].replace("_", "-")] = names + choices
    return found


def test_the_public_surface_is_the_pinned_one():
    assert surface() == json.loads(PINNED.read_text())


def test_folders_of_format_1_give_the_outputs_that_they_gave():
    folders = [path.parent for path in ROOT.glob("tests/format_1/*/config.json")]
    assert {json.loads((folder / "config.json").read_text())["model_type"] for folder in folders} == {
        f"tercet_{family}" for family in ("seq2seq", "bert", "gpt")
    }
    expected = json.loads((ROOT / "tests/format_1/outputs.json").read_text("utf-8"))
    for guess in expected["fill-mask"]:  # WordPiece decoded Chinese with a space on both sides of each character
        guess["sequence"] = re.sub(r" ?([一-鿿]) ?", r"\1", guess["sequence"])
    compare(use_all(folders, with_package=True), expected)


@pytest.mark.parametrize("name", ["forecast", "lsh", "global_tokens"])
def test_models_of_format_1_without_a_tokenizer_give_the_outputs_that_they_gave(name):
    """That of `lsh` also pins its hash, which is drawn from a seed and is not stored."""
    folder = ROOT / "tests/format_1/bare" / name
    stored = load_file(folder / "example.safetensors")
    close(AutoModel.from_pretrained(folder)(stored["input"])[0], stored["output"], 1e-4)


USE_THE_FOLDERS_CODE = """
import json, transformers
for folder in sys.argv[2:]:
    run = transformers.pipeline("translation", folder, trust_remote_code=True)
    loss = run.model(**run.tokenizer(sys.argv[1], text_target="RAIN", return_tensors="pt").to(run.device)).loss.item()
    print(json.dumps({"text": sys.argv[1], "translation": run(sys.argv[1])[0]["translation_text"], "loss": loss}))
"""


@pytest.mark.slow
def test_a_folder_of_format_1_runs_on_its_own_code_also_after_it_is_saved_over(tmp_path):
    stored = ROOT / "tests/format_1/with_code"
    expected = json.loads((stored / "outputs.json").read_text("utf-8"))
    saved_over = shutil.copytree(stored / "translation", tmp_path / "saved_over")
    AutoModelForSeq2SeqLM.from_pretrained(stored / "translation").save_pretrained(saved_over)
    environment = os.environ | {"HF_MODULES_CACHE": str(tmp_path / "modules")}
    arguments = expected["text"], stored / "translation", saved_over
    printed = run_python("-c", WITHOUT_TERCET + USE_THE_FOLDERS_CODE, *arguments, env=environment).stdout
    compare(list(map(json.loads, printed.splitlines())), [expected, expected])


def test_a_checkpoint_of_format_1_goes_on_where_it_stopped(tmp_path):
    """It is step 20 of 21, on this text, without the copies of the code."""
    text = write_lines(tmp_path / "text.txt", TEXTS)
    start = ROOT / "tests/format_1/checkpoints/step-00000020"
    metrics = tercet.train("gpt", train_file=text, output_dir=tmp_path / "run", resume_from_checkpoint=start)
    expected = json.loads((start.parent / "metrics.json").read_text())
    assert (metrics["resumed_from_step"], metrics["steps"]) == (20, 21)
    assert metrics["loss"] == pytest.approx(expected["loss"], abs=1e-4)


if __name__ == "__main__":
    now = surface()
    lost = [
        f"{name}: {one}"
        for name, was in json.loads(PINNED.read_text()).items()
        for one in was
        if one not in now.get(name, ())
    ]
    assert not lost, f"Released programs rely on these: {lost}"
    PINNED.write_text("{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(now[name])}" for name in now) + "\n}\n")
