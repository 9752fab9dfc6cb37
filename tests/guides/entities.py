"""Describes docs/guides/entities.md to the test of the guides."""

import json

from guide_runner import FULL, Download, Guide

ORIGIN = "https://raw.githubusercontent.com/UniversalNER/UNER_Chinese-GSDSIMP/1f0307599dece7b83f4cba90ce9b63ef37a7b162"
SENTENCE = "李明去年离开北京，现在住在杭州。"


def check(run):
    metrics = json.loads((run.folder / "names/metrics.json").read_text("utf-8"))
    assert metrics["train_examples"] == (run.folder / "train.iob2").read_text("utf-8").count("# text = ")
    entities = json.loads(run.output_of("tercet predict"))["entities"]
    assert all(entity["word"] == SENTENCE[entity["start"] : entity["end"]] for entity in entities)
    if FULL:
        assert metrics["f1"] > 0.7 > 0.2 > metrics["baselines"]["lookup"]["f1"]
        assert [entity["word"] for entity in entities] == ["李明", "北京", "杭州"]
        assert "PER 王芳\nLOC 上海\nORG 联合国" in run.output_of("pipeline(")


GUIDE = Guide(
    check,
    downloads={
        f"{ORIGIN}/zh_gsdsimp-ud-train.iob2": Download("uner_zh/train.iob2.gz", short_lines=2019),
        f"{ORIGIN}/zh_gsdsimp-ud-dev.iob2": Download("uner_zh/dev.iob2.gz", short_lines=321),
    },
    shorter={"--max_steps 200": "--max_steps 2"},
    learnt=(r'\{"entity_group".*\}(?=\])', "^(PER|LOC|ORG) .*", "beats looking up.*"),
)
