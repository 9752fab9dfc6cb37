"""Paths and joins in --columns, splits inside one file or folder, and the fields that a task does not read."""

import json

import pytest
from helpers import SMALL, write_lines
from tables import CHINESE, ENGLISH, MOODS, THINGS, described, first, write_csv

import tercet

TITLES = ["", *THINGS, ""] * 3
ROWS = [{"text": text, "label": mood} for text, mood in zip(ENGLISH, MOODS, strict=True)]


@pytest.mark.parametrize("columns", ["post.Body,tags.0.name", "post.body,tags[0].name"])
@pytest.mark.parametrize("spell", [lambda value: value, json.dumps])
def test_a_path_leads_into_objects_and_lists(columns, spell, tmp_path):
    rows = [{"post": spell({"Body": row["text"]}), "tags": [{"name": row["label"]}, {"name": "x"}]} for row in ROWS]
    path = write_lines(tmp_path / "a.jsonl", rows)
    assert first("classify", path, columns=columns) == ROWS[0]
    assert first("classify", path, columns="post.body,tags.name")["labels"] == ["good", "x"]
    with pytest.raises(tercet.TercetError, match=r"no column 'post.text', only post, tags, .*post.body"):
        described("classify", path, columns="post.text,tags.name")


def test_a_real_name_wins_over_a_path_or_a_join(tmp_path):
    path = write_csv(
        tmp_path / "a.csv", [["a+b", "c.d", "a", "b"], *zip(ENGLISH, MOODS, CHINESE, CHINESE, strict=True)]
    )
    assert first("classify", path, columns="a+b,c.d") == ROWS[0]


@pytest.mark.parametrize(
    ("task", "columns", "key"),
    [
        ("classify", "Headline+story,mood", "text"),
        ("classify", "1+2,3", "text"),
        ("seq2seq", "headline + story,zh", "source"),
        ("bert", "headline+story", "text"),
        ("embed", "headline+story,zh", "texts"),
        ("qa", "zh,headline+story,story", "context"),
    ],
)
def test_a_join_is_one_text_even_if_a_part_is_empty(task, columns, key, tmp_path):
    rows = zip(TITLES, ENGLISH, MOODS, CHINESE, strict=True)
    path = write_csv(tmp_path / "a.csv", [["Headline", "Story", "Mood", "zh"], *rows])
    found = described(task, path, columns=columns)
    texts = [record[key][0] if task == "embed" else record[key] for record in found["records"]]
    if task == "bert":  # which reads each line as a paragraph
        assert texts[:3] == [ENGLISH[0], "umbrella", ENGLISH[1]]
    else:
        assert (found["examples"], texts[:2]) == (24, [ENGLISH[0], f"umbrella\n{ENGLISH[1]}"])


def test_a_model_finds_its_paths_and_joins_again(tmp_path):
    rows = [{"title": title, "post": {"body": row["text"]}, **row} for title, row in zip(TITLES, ROWS, strict=True)]
    path = write_lines(tmp_path / "a.jsonl", [row | {"text": "Something else."} for row in rows])
    model = tmp_path / "model"
    options = {"columns": "title+post.body,label", "config_overrides": SMALL, "max_steps": 1}
    tercet.train("classify", train_file=path, output_dir=model, **options)
    joined = tercet.predict(model, [f"{title}\n{text}".strip() for title, text in zip(TITLES, ENGLISH, strict=True)])
    assert tercet.predict(model, path) == joined
    assert tercet.predict(model, [{"id": 1, "post": {"body": ENGLISH[0]}}])[0]["scores"] == pytest.approx(
        joined[0]["scores"], abs=1e-4
    )
    assert tercet.evaluate(model, path)["examples"] == 24


def test_a_named_list_is_a_text(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [row | {"keywords": ["rain", "wind"]} for row in ROWS])
    assert first("classify", path, columns="text,keywords,label")["text_pair"] == "rain\nwind"


@pytest.mark.parametrize("task", ["classify", "embed"])
@pytest.mark.parametrize(
    ("name", "kept", "vetoed"),
    [
        ("answer", "accept", "reject"),
        ("answer", "accept", "ignore"),
        ("status", "submitted", "discarded"),
        ("weight", 1, 0),
        ("sample_weight", 2.5, 0.0),
        ("exclude", False, True),
        ("split", "train", "test"),
    ],
)
def test_a_field_that_vetoes_a_row_is_obeyed(task, name, kept, vetoed, tmp_path):
    rows = [row | {name: vetoed if number < 4 else kept} for number, row in enumerate(ROWS)]
    found = described(task, write_lines(tmp_path / "a.jsonl", rows))
    assert (found["examples"], found["first"][0], list(found["skipped"].values())) == (20, [ENGLISH[4]], [4])


def test_a_column_that_is_read_is_no_veto_and_the_others_are_named(cli, tmp_path):
    rows = zip(range(24), ENGLISH, ["accept", "reject"] * 12, [0, 7.5, 3] * 8, strict=True)
    path = write_csv(tmp_path / "a.csv", [["id", "text", "answer", "weight"], *rows])
    shown = cli("data", "classify", "--train_file", path, "--columns", "text,answer")
    assert json.loads(shown.out)["labels"] == {"accept": 12, "reject": 12}
    assert "not used: id, weight." in shown.err


@pytest.mark.parametrize("indent", [None, 1])
def test_one_object_of_splits(indent, tmp_path):
    (tmp_path / "a.json").write_text(
        json.dumps({"val": ROWS[:4], "train": ROWS[4:22], "test": ROWS[22:]}, indent=indent)
    )
    found = described("classify", tmp_path / "a.json")
    assert (found["examples"], found["validation"]) == (18, {"examples": 4, "also_in_training": 0})


def test_a_file_with_a_split_column_can_validate_too(tmp_path):
    splits = ["train"] * 18 + ["dev"] * 4 + ["test"] * 2
    path = write_csv(tmp_path / "a.csv", [["remark", "mood", "split"], *zip(ENGLISH, MOODS, splits, strict=True)])
    found = described("classify", path, validation_file=path)
    assert (found["labels"], found["validation"]) == ({"good": 9, "bad": 9}, {"examples": 4, "also_in_training": 0})
