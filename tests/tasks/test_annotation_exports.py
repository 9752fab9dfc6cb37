"""Exports with entities or answers: every field is used, counted or named, and a reading needs evidence."""

import json
import logging

import pytest
from helpers import write_lines
from tables import THINGS, described, write_csv

import tercet


def entities(found):
    return [(entity["text"], entity["type"]) for entity in found["records"][0]["entities"]]


def folder_of(path, files):
    path.mkdir()
    for name, text in files.items():
        (path / name).write_bytes(text.encode())
    return path


def test_rejected_rows_and_rejected_spans_are_not_learnt(tmp_path, caplog):
    spans = [{"start": 0, "end": 3, "label": "PER", "id": 1}, {"start": 4, "end": 8, "label": "X", "answer": "reject"}]
    rows = [{"text": "Ada left.", "spans": spans, "answer": one, "meta": "a"} for one in ("reject", "ignore", "accept")]
    with caplog.at_level(logging.INFO, "tercet"):
        found = described("tag", write_lines(tmp_path / "a.jsonl", rows))
    assert (found["examples"], entities(found)) == (1, [("Ada", "PER")])
    assert sorted(found["skipped"].values()) == [1, 2]
    assert "not used: meta" in caplog.text and "not used in an entity: id" in caplog.text


def test_the_further_labels_of_a_span_are_counted():
    result = [{"value": {"start": 0, "end": 3, "labels": ["PER", "Poet", "Guest"]}}]
    found = described("tag", [{"data": {"text": "Ada left."}, "annotations": [{"result": result}]}])
    assert (entities(found), list(found["skipped"].values())) == ([("Ada", "PER")], [2])


@pytest.mark.parametrize("row", ["{} {}", "{} -X- _ {}", "{}\t{}", "{} {} NN"])
def test_a_type_may_have_spaces(row, tmp_path):
    tagged = [("A", "O"), ("red", "B-Product name"), ("lamp", "I-Product name"), ("is", "O"), ("K7", "B-Product id no")]
    lines = [*(row.format(*pair) for pair in tagged), ""] * 3
    found = described("tag", write_lines(tmp_path / "a.conll", ["-DOCSTART- -X- O", *lines]))
    assert entities(found) == [("red lamp", "Product name"), ("K7", "Product id no")]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_brat(end, tmp_path):
    text = f"Go.{end * 9}Ada met Ada in New{end}York and Old or New Delhi.{end}"
    ada, york, old = text.rindex("Ada"), text.index("York"), text.index("Old")
    lines = [
        f"T1\tPER {ada} {ada + 3}\tAda",
        f"T2\tLOC {ada + 7} {ada + 10};{york} {york + 4}\tNew York",
        f"T3\tLOC {old} {old + 3};{old + 11} {old + 16}\tOld Delhi",
        "R1\tIn Arg1:T1 Arg2:T2",
    ]
    files = {"a.txt": text, "a.ann": end.join(lines), "b.txt": "Nothing.", "b.ann": "", "c.txt": "Not yet read."}
    folder = folder_of(tmp_path / "brat", files | {"annotation.conf": "[entities]\nPER\n"})
    found = described("tag", folder)
    assert (found["examples"], entities(found)) == (2, [("Ada", "PER"), (f"New{end}York", "LOC")])
    assert found["records"][0]["entities"][0]["start"] == ada
    assert list(found["skipped"].values()) == [1]
    with pytest.raises(tercet.TercetError, match="folder that holds both"):
        described("tag", folder / "a.ann")


@pytest.mark.parametrize("names", [("seq.in", "seq.out"), ("train.words.txt", "train.tags.txt")])
def test_aligned_files_of_tokens_and_tags(names, tmp_path):
    words = "".join(f"send a {thing} to New York\n" for thing in THINGS)
    files = dict(zip(names, [words, "O O B-item O B-city I-city\n" * 6], strict=True))
    others = {"label": "deliver\n" * 6, "pos": "VB DT NN TO NNP NNP\n" * 6, "slots.txt": "O\nB-item\nB-city\n"}
    folder = folder_of(tmp_path / "slots", files | others)
    tokens, tags = (folder / name for name in names)
    for found in (described("tag", folder), described("tag", tokens, train_target_file=tags)):
        assert (found["examples"], entities(found)) == (6, [("umbrella", "item"), ("New York", "city")])
    for alone in (tokens, tags):
        with pytest.raises(tercet.TercetError, match="--train_target_file"):
            described("tag", alone)
    tokens.write_text(words + "and one more\n")
    with pytest.raises(tercet.TercetError, match="not aligned"):
        described("tag", folder)


@pytest.mark.parametrize("layout", ["by intent", "with slots", "rasa"])
def test_the_exports_of_assistants(layout, tmp_path):
    def chunks(**marks):
        return [{"data": [{"text": "Buy a "}, {"text": thing, **marks}, {"text": " now"}]} for thing in THINGS]

    document = {
        "by intent": {"Buy": chunks(entity="item")[:3], "Order": chunks(entity="item")[3:]},
        "with slots": {"language": "en", "intents": {"Buy": {"utterances": chunks(entity="noun", slot_name="item")}}},
        "rasa": [{"text": "Buy a umbrella now", "entities": [{"start": 6, "end": 14, "value": "u", "entity": "item"}]}]
        * 6,
    }[layout]
    (tmp_path / "a.json").write_text(json.dumps(document, indent=1))
    found = described("tag", tmp_path / "a.json")
    assert (found["examples"], found["records"][0]["text"]) == (6, "Buy a umbrella now")
    assert entities(found) == [("umbrella", "item")]


def test_offsets_into_a_list_of_tokens_are_not_taken_for_characters():
    rows = [{"tokens": ["Ada", "Byron", "left"], "entities": [{"type": "PER", "start": 0, "end": 2}]}]
    with pytest.raises(tercet.TercetError, match="must count the characters"):
        described("tag", rows)


CONTEXT = "The shop is large.\nThe lamp is upstairs."
SPAN = {"start": 31, "end": 39}
QUESTIONS = {
    "DuReader": {
        "documents": [
            {"is_selected": False, "paragraphs": ["No."]},
            {"is_selected": True, "paragraphs": CONTEXT.split("\n")},
        ],
        "answers": ["You find it on the next floor."],
        "fake_answers": ["upstairs"],
    },
    "MS MARCO": {"passages": [{"passage_text": text} for text in CONTEXT.split("\n")], "answers": ["upstairs"]},
    "Prodigy": {"text": CONTEXT, "spans": [{"start": 0, "end": 3, "answer": "reject"}, SPAN], "answer": "accept"},
    "Label Studio": {
        "data": {"question": "Where is the lamp?", "text": CONTEXT},
        "annotations": [{"result": [{"value": SPAN | {"text": "upstairs", "labels": ["Answer"]}}]}],
    },
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_exports_of_questions(name, tmp_path):
    found = described(
        "qa", write_lines(tmp_path / "a.jsonl", [{"question": "Where is the lamp?"} | QUESTIONS[name]] * 3)
    )
    assert found["examples"] == 3
    assert found["records"][0] == {"question": "Where is the lamp?", "context": CONTEXT, "answer": "upstairs"}


def test_fields_that_reject_a_question_or_its_answer():
    row = {"question": "Where is the lamp?", "text": CONTEXT, "spans": [SPAN]}
    assert described("qa", [row | {"answer": "reject"}, row | {"answer": "accept"}])["examples"] == 1
    labels = described("qa", [row | {"answerable": False}, row | {"answerable": True}])["labels"]
    assert labels == {"unanswerable": 1, "answerable": 1}


NO_TAGS = {
    "a.yml": "".join(f"name: {thing}\nsold: true\nnew: true\n\n" for thing in THINGS * 3),
    "a.py": "import os\nimport sys\n" * 12,
    "paths.txt": "".join(f"{thing}/main\n" for thing in THINGS * 3),
    "sizes.csv": "".join(f"{thing},{size}\n" for thing in THINGS for size in "SML"),
    "stock.csv": "".join(f"K{number},{colour}\n" for number in range(20) for colour in ("red", "blue")),
    "a.log": "".join(f"10:{number}:00 INFO\n\n" for number in range(10, 40)),
}


@pytest.mark.parametrize("name", NO_TAGS)
def test_two_columns_are_not_yet_tokens_and_tags(name, tmp_path):
    (tmp_path / name).write_text(NO_TAGS[name])
    with pytest.raises(tercet.TercetError, match="expected a token and its tag"):
        described("tag", tmp_path / name)


def test_a_log_whose_cells_quote_each_other_holds_no_questions(tmp_path):
    rows = [
        [f"the {thing} has sent its report", f"WARN the {thing} is running out of room", "WARN"] for thing in THINGS
    ]
    with pytest.raises(tercet.TercetError, match="expected a question"):
        described("qa", write_csv(tmp_path / "a.csv", rows * 3))
