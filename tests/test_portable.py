"""A saved folder works where tercet cannot be imported. `make check-install` repeats this where it is not installed."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from every_task import train_every_task
from helpers import ROOT, WITHOUT_TERCET, run_python, snippet_of
from transformers.dynamic_module_utils import get_relative_import_files
from use_folders import compare

import tercet.standalone
from tercet.architectures.auto_classes import model_class
from tercet.configuration.family_configs import CONFIGS
from tercet.configuration.heads import BASE, HEADS, SEQ2SEQ_LM
from tercet.portable import modules_of

STORED = ROOT / "tests/format_1"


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


def saved_code(model, folder):
    model.save_pretrained(folder)
    return {path.name: path.read_text("utf-8") for path in folder.glob("*.py")}


def tiny(family, head, **fields):
    config = CONFIGS[family].from_preset("tiny", vocab_size=20, hidden_size=8, num_attention_heads=2, **fields)
    return model_class(family, head)(config)


EVERY_HEAD = [pytest.param(family, head, id=head.classes[family]) for head in HEADS for family in head.classes]
PATTERNS = [{}, {"attention_pattern": "window", "sliding_window": 4}, {"attention_pattern": "lsh"}]


@pytest.mark.parametrize("pattern", PATTERNS, ids=["full", "window", "lsh"])
@pytest.mark.parametrize("head", [head for head in HEADS if "bert" in head.classes], ids=lambda head: head.suffix)
def test_a_saved_bert_carries_little_code(head, pattern, tmp_path):
    code = saved_code(tiny("bert", head, **pattern), tmp_path)
    assert len(code) <= 27
    assert sum(text.count("\n") for text in code.values()) <= 2650


@pytest.mark.parametrize(("family", "head"), EVERY_HEAD)
def test_a_folder_has_no_other_family_no_hub_code_and_no_exec(family, head, tmp_path):
    text = "".join(saved_code(tiny(family, head), tmp_path).values())
    for other in CONFIGS.keys() - {family}:
        own_presets = [f'"{name}"' for name in CONFIGS[other].presets.keys() - CONFIGS[family].presets.keys()]
        for mark in ("class " + CONFIGS[other].__name__.removesuffix("Config"), f"tercet_{other}", *own_presets):
            assert mark not in text
    assert set(re.findall(r"huggingface_hub[\w.]*", text)) == {"huggingface_hub.dataclasses"}
    assert not re.search(r"\bexec\(|cached_file|HfApi|_upload_modified_files", text)


@pytest.mark.parametrize(("family", "head"), EVERY_HEAD)
def test_a_folder_has_each_file_that_is_imported_and_no_other(family, head, tmp_path):
    code = saved_code(tiny(family, head), tmp_path)
    entry = tmp_path / "tercet_portable.py"
    assert {entry.name, *(Path(path).name for path in get_relative_import_files(entry))} == set(code)
    assert len(code) == len(modules_of(tiny(family, head).config, head)) + 1  # no two modules have one name
    imported = re.findall(r"(?m)^from \.tercet_standalone import (.*)", "".join(code.values()))
    assert set(imported) <= set(vars(tercet.standalone))


@pytest.mark.parametrize("earlier", ["with_code/translation", None])
def test_saving_over_a_folder_leaves_no_earlier_code_but_the_users_own(earlier, tmp_path):
    if earlier:
        shutil.copytree(STORED / earlier, tmp_path / "used")
    else:
        tiny("seq2seq", SEQ2SEQ_LM).save_pretrained(tmp_path / "used")
    (tmp_path / "used/tercet_notes.py").write_text("mine")
    model = tiny("bert", BASE)
    assert saved_code(model, tmp_path / "used") == saved_code(model, tmp_path / "new") | {"tercet_notes.py": "mine"}


RUN_FOLDERS = """
import json, os, shutil, sys, torch, transformers
from pathlib import Path

def load(folder):
    name = json.loads(Path(folder, "config.json").read_text())["architectures"][0]
    auto_map = json.loads(Path(folder, "config.json").read_text())["auto_map"]
    auto = next(auto for auto, reference in auto_map.items() if reference.endswith("." + name))
    return getattr(transformers, auto).from_pretrained(folder, trust_remote_code=True)

def output(model):
    inputs = {"input_ids": torch.arange(4, 13)[None]}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = inputs["input_ids"]
    if model.main_input_name == "past_values":
        inputs = {"past_values": torch.arange(200.0).sin()[None, :, None].expand(1, -1, len(model.config.channels))}
    return model(**inputs)[0].flatten()[:50].tolist()

def files(folder):
    return {path.relative_to(folder): path.stat().st_mode for path in Path(folder).rglob("*")}

def check_all(folders):
    outputs = []
    for folder in folders:
        first = load(folder)
        first.save_pretrained(folder + "-2")
        load(folder + "-2").save_pretrained(folder + "-3")
        assert files(folder) == files(folder + "-2") == files(folder + "-3"), folder
        outputs.append(output(first))
    return outputs
"""


@pytest.mark.slow
def test_every_stored_model_gives_the_same_with_and_without_the_package_and_saves_itself_whole(tmp_path):
    """Most are stored without their code, so the package first saves each one again."""
    tools = {}
    exec(RUN_FOLDERS, tools)
    stored = [path.parent for path in STORED.rglob("model.safetensors")]
    models = [tools["load"](folder) for folder in stored]
    assert len(models) >= 11 and all(type(model).__module__.startswith("tercet.") for model in models)
    models += [tiny("bert", BASE, **PATTERNS[1]).eval()]
    folders = [str(tmp_path / f"model{number}") for number in range(len(models))]
    for model, folder in zip(models, folders, strict=True):
        model.save_pretrained(folder)
    program = WITHOUT_TERCET + RUN_FOLDERS + "print(json.dumps(check_all(sys.argv[1:])))"
    environment = os.environ | {"HF_MODULES_CACHE": str(tmp_path / "modules")}
    printed = run_python("-c", program, *folders, env=environment).stdout
    compare(json.loads(printed), list(map(tools["output"], models)))


@pytest.mark.slow
def test_importing_the_package_registers_the_models_and_does_not_wait_for_the_trainer():
    program = (
        "import sys, tercet, transformers; tercet.TercetBertModel; transformers.AutoConfig.for_model('tercet_gpt')\n"
        "assert 'tercet.training.run' not in sys.modules and 'train' in dir(tercet) and not hasattr(tercet, 'trian')"
    )
    run_python("-c", program)


def test_the_command_answers_help_without_torch():
    program = "import sys; sys.modules.update(torch=None, transformers=None); import tercet_command as c; c.main()"
    assert "--train_file" in run_python("-c", program, "train", "gpt", "--help", cwd=ROOT).stdout
