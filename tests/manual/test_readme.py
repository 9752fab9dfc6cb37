"""Follows the README in a real shell, with its training cut short. With TERCET_GUIDES=full, it runs as typed."""

import json
import re
import threading

import pandas
import pytest
from guide_runner import FULL, Download, Guide, lines_not_printed, read_blocks, run_blocks
from helpers import LOOPBACK, ROOT
from loopback_hub import TOKEN, Hub

GITHUB = "https://raw.githubusercontent.com"
DOWNLOADS = {
    f"{GITHUB}/duanruixue/chnsenticorp/348c5c68b8648a10af56aae0ea44e798fd4dafa4/train.tsv": Download(
        "chnsenticorp/train.tsv.gz", 21
    ),
    f"{GITHUB}/UniversalNER/UNER_Chinese-GSDSIMP/1f0307599dece7b83f4cba90ce9b63ef37a7b162/zh_gsdsimp-ud-train.iob2": (
        Download("uner_zh/train.iob2.gz", 2019)
    ),
    f"{GITHUB}/13luoyu/Transformer-machine-translation/b172d4aa468126c16f51dbf75797aaff77cf787e/cmn.txt": Download(
        "tatoeba_cmn_eng/cmn.txt.gz", 300
    ),
}
BRIEFLY = "--max_steps 2 --max_eval_samples 4"
SHORTER = {
    "--max_minutes 3": BRIEFLY,
    "--max_minutes 10": BRIEFLY,
    "--max_steps 700": BRIEFLY,
}


def blocks_of(name):
    return read_blocks((ROOT / name).read_text("utf-8"))


def check(run):
    def read(path):
        return json.loads((run.folder / path).read_text("utf-8"))

    assert read("runs/demo/metrics.json")["test_exact_match"] > 0.99
    judged = pandas.read_excel(run.folder / "judged.xlsx")
    assert len(judged) == (400 if FULL else 20) and set(judged["predicted_label"]) == {"好评", "差评"}
    assert "entities" in json.loads(run.output_of("tercet predict names").splitlines()[-1])
    found = [json.loads(line) for line in run.output_of("tercet search").splitlines() if line.startswith("{")]
    assert len(found) == 3 and {one["text"] for one in found} <= set(judged["text_a"].str.strip())
    assert "bleu" in read("en-zh/metrics.json")
    assert (read("my-bert/config.json")["model_type"], read("my-gpt/config.json")["model_type"]) == (
        "tercet_bert",
        "tercet_gpt",
    )
    assert "房间" in run.output_of("tercet generate")
    assert (run.folder / "chat.gguf").read_bytes().startswith(b"GGUF") and (run.folder / "chat.Modelfile").exists()
    assert ("一九九九年十二月三十一日" if FULL else "translation_text") in run.output_of("pipeline(")


GUIDE = Guide(check, DOWNLOADS, SHORTER)


def in_the_test(block, login):
    """The test's own environment serves as .venv, and Python blocks talk to a Hub on the loopback interface."""
    if block.language == "python":
        return block._replace(code=f"import os; os.environ.update({login})\n{block.code}")
    code = re.sub("(?m)^(make test|source .venv).*\n", "", block.code).replace("make demo", "tercet demo")
    return block._replace(code=code.replace(" scripts/", f" {ROOT}/scripts/"))


@pytest.mark.slow
def test_the_readme_runs_and_prints_what_it_shows(tmp_path, monkeypatch):
    for name, value in LOOPBACK.items():
        monkeypatch.setenv(name, value)
    assert "demo: $(INSTALLED)\n\t$(BIN)/tercet demo\n" in (ROOT / "Makefile").read_text()  # and the set-up is done
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        login = {"HF_ENDPOINT": hub.url, "HF_TOKEN": TOKEN, "HF_HUB_DISABLE_XET": "1", "no_proxy": "127.0.0.1"}
        run = run_blocks(blocks := [in_the_test(block, login) for block in blocks_of("README.md")], GUIDE, tmp_path)
        hub.shutdown()
    (uploaded,) = hub.repositories.values()
    assert uploaded.private and {"model.safetensors", "tokenizer.json"} <= uploaded.files.keys()
    for block, output in zip(blocks, run.outputs, strict=True):
        assert lines_not_printed(block, output, GUIDE.learnt) == [], output
    check(run)


def test_the_chinese_readme_has_the_same_commands_and_outputs():
    english, chinese = (
        [block._replace(code=re.sub(" +# .*", "", block.code)) for block in blocks_of(name)]
        for name in ("README.md", "README.zh.md")
    )
    assert english == chinese != []


@pytest.mark.parametrize(("readme", "folder"), [("README.md", "docs/guides"), ("README.zh.md", "docs/zh")])
def test_a_readme_links_to_each_of_its_guides_and_to_every_other_page(readme, folder):
    links = set(re.findall(r"\]\(([^)#]+)", (ROOT / readme).read_text("utf-8")))
    pages = [page for place in (folder, "docs", "docs/reference") for page in ROOT.glob(f"{place}/*.md")]
    assert {page.relative_to(ROOT).as_posix() for page in pages} - links == set()
