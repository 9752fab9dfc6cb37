"""What was released stays: the names, signatures and options that the manual shows, and what users have stored.

An entry of `public_surface.json` may go only if CHANGELOG.md names it. To update it: python tests/test_promises.py
"""

import argparse
import inspect
import json
import os
import re
import shutil
from dataclasses import fields

import pytest
from every_task import NAMES, TEXTS
from helpers import ROOT, WITHOUT_TERCET, close, run_python, write_lines
from safetensors.torch import load_file
from transformers import AutoModel, AutoModelForSeq2SeqLM, PreTrainedConfig, PreTrainedModel
from use_folders import compare, use_all

import tercet
from tercet.cli.main import COMMANDS

PINNED = ROOT / "tests/public_surface.json"
PAGES = [*ROOT.glob("README*.md"), *(page for page in ROOT.glob("docs/**/*.md") if page.name != "architecture.md")]
MANUAL = "".join(page.read_text("utf-8") for page in sorted(PAGES))
LATER = ROOT / "tests/format_1/17fd12f"  # what that release could store, and the first one could not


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
            shown = (one for one in fields(thing) if one.name not in stock and re.search(rf"\b{one.name}\b", MANUAL))
            found[name] = [f"{field.name}={field.default!r}" for field in shown]
            found[f"{name}.from_preset"] = signature(thing.from_preset)
        elif issubclass(thing, PreTrainedModel) or thing is tercet.MaskingCollator:
            found[name] = signature(thing.__init__)
        for method in re.findall(rf"(?m)^{name}\.(\w+)\(", MANUAL):
            found[f"{name}.{method}"] = signature(getattr(thing, method))
    for command_name, command in COMMANDS.items():
        command.add_arguments(parser := argparse.ArgumentParser(add_help=False))
        names = [(action.option_strings or [action.dest])[0] for action in parser._actions]
        choices = [f"{name} {one}" for name, a in zip(names, parser._actions, strict=True) for one in a.choices or ()]
        found[f"tercet {command_name}"] = names + choices
    return found


def test_the_public_surface_is_the_pinned_one():
    assert surface() == json.loads(PINNED.read_text())


def dropped_in_silence(pinned, now, changelog):
    """The entries that have gone or changed, although the changelog has no code span with their name."""
    named = set(re.findall(r"[\w-]+", " ".join(re.findall("`([^`]+)`", changelog))))
    gone = ((owner, one) for owner, entries in pinned.items() for one in entries if one not in now.get(owner, ()))
    return [f"{owner}: {one}" for owner, one in gone if re.findall(r"[\w-]+", one.split("=")[0])[-1] not in named]


def test_an_entry_may_go_only_if_the_changelog_names_it():
    pinned = {"tercet push": ["--private", "--revision"], "push": ["0: model", "private=False"]}
    now = {"tercet push": ["--revision", "--public"], "push": ["0: model", "private=None"]}
    assert dropped_in_silence(pinned, now, "Now private.") == ["tercet push: --private", "push: private=False"]
    assert dropped_in_silence(pinned, now, "Leave out `--private`, and pass `private=False`.") == []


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


def test_a_frozen_classifier_an_embedder_and_a_translator_with_placeholders_give_the_outputs_that_they_gave():
    expected = json.loads((LATER / "outputs.json").read_text("utf-8"))
    compare(tercet.predict(LATER / "frozen", expected["texts"]), expected["frozen"])
    compare(tercet.embed(LATER / "embedder", expected["texts"]).tolist(), expected["embedder"])
    assert tercet.translate(LATER / "placeholders", expected["lines"]) == expected["placeholders"]


def test_a_stored_frozen_classifier_is_continued_as_one(tmp_path):
    rows = [{"text": f"{name} likes {name} tea.", "label": name} for name in ("Anna", "rain") for _ in range(3)]
    metrics = tercet.train("classify", train_file=rows, model_name_or_path=LATER / "frozen", output_dir=tmp_path)
    assert (metrics["steps"], metrics["earlier_examples"]) == (0, 64)
    assert tercet.predict(tmp_path, ["tea"])[0]["scores"].keys() == set(NAMES)


CHATS = [
    {"messages": [{"role": "user", "content": text}, {"role": "assistant", "content": text.split()[0]}]}
    for text in TEXTS
]


def resume_adapters(name, output_dir, **options):
    """The checkpoint is step 20 of 21."""
    start = {"resume_from_checkpoint": LATER / name / "step-00000020", "model_name_or_path": LATER.parent / "chat"}
    return tercet.train("gpt", output_dir=output_dir, **start, **options)


def test_a_lora_checkpoint_goes_on_where_it_stopped(tmp_path):
    metrics = resume_adapters("lora", tmp_path, train_file=CHATS)
    assert (metrics["resumed_from_step"], metrics["steps"]) == (20, 21)
    expected = json.loads((LATER / "outputs.json").read_text("utf-8"))["lora"]
    compare({name: metrics[name] for name in expected}, expected)


def test_a_checkpoint_that_was_scored_on_training_rows_is_scored_again_without_them(tmp_path):
    """Its unbroken run had a loss of 1.7214 on all validation rows, and of 1.7028 on the unseen ones."""
    errors = []

    class Watch(tercet.Callback):
        def on_train_begin(self, trainer, step):
            errors.append(trainer.scorer.best.metrics["loss"] - trainer.scorer.validate(trainer.model).metrics["loss"])

    files = {"train_file": CHATS[:32], "validation_file": CHATS[8:]}
    metrics = resume_adapters("lora_with_overlap", tmp_path, callbacks=[Watch()], **files)
    assert errors == [0]
    assert (metrics["validation_examples"], metrics["loss"]) == (32, pytest.approx(1.70276, abs=1e-4))


if __name__ == "__main__":
    now = surface()
    lost = dropped_in_silence(json.loads(PINNED.read_text()), now, (ROOT / "CHANGELOG.md").read_text("utf-8"))
    assert not lost, f"Programs that follow the manual rely on these. Keep them, or name them in CHANGELOG.md: {lost}"
    PINNED.write_text("{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(now[name])}" for name in now) + "\n}\n")
