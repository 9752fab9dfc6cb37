"""A saved folder works where tercet cannot be imported."""

import json
import os

from helpers import run_python

PROGRAM = """
import json, sys
sys.modules["tercet"] = None
from transformers import pipeline

translator, bert, gpt, copy = sys.argv[1:]
translate = pipeline("translation", translator, trust_remote_code=True)
translate.model.save_pretrained(copy)
translate.tokenizer.save_pretrained(copy)
print(json.dumps([
    translate("red cat.")[0]["translation_text"],
    pipeline("translation", copy, trust_remote_code=True)(["blue dog."])[0]["translation_text"],
    pipeline("fill-mask", bert, trust_remote_code=True)("red cat runs here [MASK] blue dog sings")[0]["token_str"],
    pipeline("text-generation", gpt, trust_remote_code=True)("red cat", max_new_tokens=1, do_sample=False)[0],
]))
"""


def test_folders_load_run_and_save_again_without_the_package(translator, bert, gpt, tmp_path):
    environment = os.environ | {"HF_MODULES_CACHE": str(tmp_path / "modules")}
    folders = translator.folder, bert.folder, gpt.folder, tmp_path / "copy"
    first, again, filled, written = json.loads(
        run_python("-c", PROGRAM, *folders, env=environment, cwd=tmp_path).stdout
    )
    assert (first, again, filled) == ("红猫。", "蓝狗。", ".")
    assert written["generated_text"] in ("red cat runs", "red cat sleeps", "red cat sings")


def test_importing_the_package_does_not_import_datasets_or_evaluate():
    program = "import sys, tercet.cli.main; print([name for name in ('datasets', 'evaluate') if name in sys.modules])"
    assert run_python("-c", program).stdout.strip() == "[]"
