"""Describes docs/guides/adapt-bert.md to the test of the guides."""

import json

from guide_runner import FULL, Download, Guide

ORIGIN = "https://raw.githubusercontent.com/duanruixue/chnsenticorp/348c5c68b8648a10af56aae0ea44e798fd4dafa4"


def check(run):
    metrics = json.loads((run.folder / "hotel-bert/metrics.json").read_text("utf-8"))
    if FULL:
        assert metrics["loss"] < metrics["loss_before"] and "warning" not in metrics
    else:  # both scorings hide the same tokens, so one step changes the loss very little
        assert 0.97 < metrics["loss"] / metrics["loss_before"] <= 1


GUIDE = Guide(
    check,
    downloads={f"{ORIGIN}/train.tsv": Download("chnsenticorp/train.tsv.gz", short_lines=270)},
    shorter={"--max_steps 40": "--max_steps 1"},
    learnt=("(?<=most often: ).*", "(?<=before: ).*", "(?<=after: ).*"),
)
