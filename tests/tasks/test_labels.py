"""Labels, as labelling tools and spreadsheets write them."""

import json
from pathlib import Path

import pytest
from helpers import SMALL, write_lines
from tables import CHINESE, ENGLISH, MOODS, described, first, write_csv

import tercet

VECTORS = [[1, 0, 1], [0, 1, 0], [1, 0, 0], [0, 0, 0]] * 6
BOTH = {"text": ENGLISH[0], "labels": ["sturdy", "late"]}


def table(path, labels, name="label", delimiter=","):
    return write_csv(path / "a.csv", [["text", name], *zip(ENGLISH, labels, strict=True)], delimiter)


@pytest.mark.parametrize("spell", [list, str, lambda vector: str(vector).replace(",", "")])
def test_a_vector_of_flags_is_a_label_for_each_position(spell, tmp_path):
    rows = [{"text": text, "labels": spell(vector)} for text, vector in zip(ENGLISH, VECTORS, strict=True)]
    path = write_lines(tmp_path / "a.jsonl", rows)
    assert described("classify", path)["labels"] == {"0": 12, "1": 6, "2": 6}
    assert first("classify", path, label_names="sturdy,broken,late") == BOTH


def test_a_column_for_each_label(tmp_path):
    rows = [[number, text, *vector] for number, (text, vector) in enumerate(zip(ENGLISH, VECTORS, strict=True))]
    assert (
        first("classify", write_csv(tmp_path / "a.csv", [["id", "remark", "sturdy", "broken", "late"], *rows])) == BOTH
    )
    two = write_csv(tmp_path / "b.csv", [["remark", "sturdy", "late"], *([row[1], row[2], row[4]] for row in rows)])
    with pytest.raises(tercet.TercetError, match="--label_columns sturdy,late"):
        described("classify", two)
    assert first("classify", two, label_columns="sturdy,late") == BOTH


def test_columns_of_which_one_is_on_are_classes(tmp_path):
    rows = [[text, int(mood == "good"), int(mood == "bad")] for text, mood in zip(ENGLISH, MOODS, strict=True)]
    path = write_csv(tmp_path / "a.csv", [["text", "Good", "Bad"], *rows])
    assert first("classify", path) == {"text": ENGLISH[0], "label": "Good"}


@pytest.mark.parametrize("line", ["{labels} {text}", "{text} {labels}", "{labels} , {text}", "{labels}\t{text}"])
def test_fasttext(line, tmp_path):
    labels = ["__label__sturdy __label__late", "__label__broken"] * 12
    lines = [line.format(text=text, labels=own) for text, own in zip(ENGLISH, labels, strict=True)]
    assert first("classify", write_lines(tmp_path / "a.train", [*lines, ""])) == BOTH


@pytest.mark.parametrize("sign", [",", ", ", "，", "、", "；"])
def test_labels_are_divided_at_every_kind_of_comma(sign, tmp_path):
    labels = [f"sturdy{sign}late", "sturdy", "late", f"broken{sign}late", "broken", "late"] * 4
    assert first("classify", table(tmp_path, labels)) == BOTH


def test_label_studio(tmp_path):
    def task(text, *choices):
        annotations = [{"result": [{"type": "choices", "value": {"choices": [choice]}}]} for choice in choices]
        return {"id": 1, "data": {"review": text}, "annotations": annotations}

    tasks = [*map(task, CHINESE, MOODS), task("还没看。")]
    (tmp_path / "a.json").write_text(json.dumps(tasks, indent=1))
    found = described("classify", tmp_path / "a.json")
    assert (found["records"][0], found["labels"]) == ({"text": CHINESE[0], "label": "good"}, {"good": 12, "bad": 12})
    assert found["skipped"] == {"tasks without an annotation": 1}
    rows = [[number, number % 2, 1.5 + number, CHINESE[number], MOODS[number]] for number in range(24)]
    short = write_csv(tmp_path / "a.csv", [["annotation_id", "annotator", "lead_time", "text", "mood"], *rows])
    assert first("classify", short) == {"text": CHINESE[0], "label": "good"}


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["1.0", "0.0", "1.0", "0", "1", "0.0"], {"1": 12, "0": 12}),
        (["Very good", "bad", "very good", "bad", "very  good ", "Bad"], {"Very good": 12, "bad": 12}),
        (["１", "0", "１", "０", "1", "0"], {"1": 12, "0": 12}),
        (["其他（Ａ）", "m²", "其他（Ａ）", "m2", "其他(a)", "m2"], {"其他（Ａ）": 12, "m²": 4, "m2": 8}),
    ],
)
def test_spellings_of_one_label_are_merged_with_a_notice(labels, expected, cli, tmp_path):
    path = table(tmp_path, labels * 4)
    shown = cli("data", "classify", "--train_file", path)
    assert json.loads(shown.out)["labels"] == expected
    assert "spellings of one label are merged" in shown.err
    options = {"train_file": path, "validation_file": path, "config_overrides": SMALL, "max_steps": 1}
    tercet.train("classify", output_dir=tmp_path / "model", **options)
    names = json.loads(Path(tmp_path, "model/config.json").read_text())["label2id"]
    assert {name.lower() for name in names} == {name.lower() for name in expected}


def test_a_label_that_occurs_once_is_pointed_out(cli, tmp_path):
    path = table(tmp_path, [*MOODS[:23], "god"])
    assert "occur only once: 'god'" in cli("data", "classify", "--train_file", path).err
    flags = "--output_dir", tmp_path / "model", "--config_overrides", SMALL, "--max_steps", 1
    assert "occur only once: 'god'" in cli("train", "classify", "--train_file", path, *flags).err


def test_a_missing_number_does_not_turn_a_regression_into_classes(tmp_path):
    found = described("classify", table(tmp_path, ["2.5", "NA", *["4", "1.5"] * 11]))
    assert (found["problem_type"], found["examples"], sum(found["skipped"].values())) == ("regression", 23, 1)


def test_decimal_commas_are_read_in_a_score_and_else_asked_about(tmp_path):
    labels = ["1,5", "2,5", "4"] * 8
    assert first("classify", table(tmp_path, labels, "score", ";"))["label"] == 1.5
    path = table(tmp_path, labels, "label", ";")
    with pytest.raises(tercet.TercetError, match="decimal comma, or two labels"):
        described("classify", path)
    assert first("classify", path, problem_type="regression")["label"] == 1.5
    assert first("classify", path, problem_type="multi_label_classification")["labels"] == ["1", "5"]


def test_numbered_classes_get_their_names_also_in_evaluation(tmp_path):
    path = table(tmp_path, [1, 0] * 12)
    options = {"label_names": "bad,good", "config_overrides": SMALL, "max_steps": 1}
    tercet.train("classify", train_file=path, output_dir=tmp_path / "model", **options)
    assert set(tercet.predict(tmp_path / "model", ENGLISH[:1])[0]["scores"]) == {"bad", "good"}
    assert tercet.evaluate(tmp_path / "model", path)["examples"] == 24
    with pytest.raises(tercet.TercetError, match="line 2: the label 1 has no name"):
        described("classify", path, label_names="bad")
