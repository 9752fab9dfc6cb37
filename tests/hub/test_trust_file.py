"""Uploads a classifier with its measurements, to a Hub on the loopback interface."""

import json

import pytest
from helpers import SMALL, sentences, write_lines

import tercet


@pytest.mark.slow
def test_a_classifier_from_the_hub_says_which_rows_need_review(hub, tmp_path):
    rows = [{"text": " ".join(words), "label": words[1]} for words in sentences(300)]
    tercet.train("classify", train_file=rows, output_dir=tmp_path / "model", config_overrides=SMALL, max_steps=2)
    repo_id = hub.python(f"import tercet; print(tercet.push({str(tmp_path / 'model')!r}, 'animals'))").split()[-1]
    path = write_lines(tmp_path / "new.txt", ["red cat runs here", "sells green bread"])
    hub.tercet("predict", "/".join(repo_id.split("/")[-2:]), "--input", path, "--output", tmp_path / "out.jsonl")
    found = [json.loads(line)["unfamiliar"] for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert found == [one["unfamiliar"] for one in tercet.predict(tmp_path / "model", path)] == [False, True]
