"""Entities and tags, as labelling tools and public corpora write them."""

import json

import pytest
from helpers import write_lines
from tables import described, first, write_csv

import tercet

TEXT = "林小禾昨天去了苏州。"
ENTITIES = [(0, 3, "PER"), (7, 9, "LOC")]
TAGS = ["B-PER", "I-PER", "I-PER", "O", "O", "O", "O", "B-LOC", "I-LOC", "O"]
WORDS = [("Mara", "NNP", "B-PER"), ("visited", "VBD", "O"), ("Lisbon", "NNP", "B-LOC"), (".", ".", "O")]
STUDIO = [{"start": start, "end": end, "text": TEXT[start:end], "labels": [name]} for start, end, name in ENTITIES]
ROWS = {
    "doccano": {"id": 7, "text": TEXT, "label": ENTITIES},
    "doccano with relations": {
        "text": TEXT,
        "entities": [{"label": name, "start_offset": start, "end_offset": end} for start, end, name in ENTITIES],
        "relations": [],
    },
    "CLUENER": {"text": TEXT, "label": {"PER": {"林小禾": [[0, 2]]}, "LOC": {"苏州": [[7, 8]]}}},
    "CMeEE": {
        "text": TEXT,
        "entities": [{"start_idx": a, "end_idx": b - 1, "type": name, "entity": TEXT[a:b]} for a, b, name in ENTITIES],
    },
    "Label Studio": {"data": {"text": TEXT}, "annotations": [{"result": [{"value": value} for value in STUDIO]}]},
    "spaCy": [TEXT, {"entities": ENTITIES}],
    "unknown names": {"zeichen": list(TEXT), "marken": TAGS},
}


def entities(record):
    return [(entity["start"], entity["end"], entity["type"]) for entity in record["entities"]]


@pytest.mark.parametrize("name", ROWS)
def test_objects(name, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([ROWS[name]] * 3))
    record = first("tag", tmp_path / "a.json", 3)
    assert (record["text"], entities(record)) == (TEXT, ENTITIES)


@pytest.mark.parametrize(
    "cells",
    [
        [TEXT, json.dumps(STUDIO)],
        [TEXT, " ".join(TAGS)],
        [str(list(TEXT)), str(TAGS)],
        ["\x02".join(TEXT), "\x02".join(TAGS)],
    ],
)
def test_tables_with_a_sentence_on_each_row(cells, tmp_path):
    record = first("tag", write_csv(tmp_path / "a.csv", [["text", "label"], *[cells] * 3]), 3)
    assert (record["text"], entities(record)) == (TEXT, ENTITIES)


def test_spans_may_end_inside_a_word_and_of_nested_ones_the_longer_stays(tmp_path):
    row = {
        "text": "Take 200ml of New York water",
        "label": [[5, 8, "NUM"], [8, 11, "UNIT"], [14, 22, "LOC"], [18, 22, "X"]],
    }
    found = described("tag", write_lines(tmp_path / "a.jsonl", [row, {"text": "Nothing here", "label": []}]))
    assert [entity["text"] for entity in found["records"][0]["entities"]] == ["200", "ml", "New York"]
    assert (found["examples"], found["skipped"]) == (2, {"entities that overlap a longer one": 1})


def test_a_span_outside_its_text_is_refused(tmp_path):
    with pytest.raises(tercet.TercetError, match="line 1: there is no entity from 7 to 30"):
        described("tag", write_lines(tmp_path / "a.jsonl", [{"text": TEXT, "label": [[7, 30, "LOC"]]}]))


@pytest.mark.parametrize("header", [["Sentence #", "Word", "POS", "Tag"], ["Satz", "Wort", "Art", "Marke"], None])
@pytest.mark.parametrize("repeats_the_id", [True, False])
def test_a_sentence_id_divides_a_table(header, repeats_the_id, tmp_path):
    rows = [
        [f"Sentence: {number}" if repeats_the_id or word is WORDS[0] else "", *word]
        for number in range(5)
        for word in WORDS
    ]
    record = first("tag", write_csv(tmp_path / "a.csv", [header, *rows] if header else rows), 5)
    assert (record["text"], record["tags"]) == ("Mara visited Lisbon .", ["B-PER", "O", "B-LOC", "O"])


def test_conllu_gives_the_parts_of_speech_of_its_words(tmp_path):
    words = [("1", "Vamos", "VERB"), ("2-3", "al", "_"), ("2", "a", "ADP"), ("3", "el", "DET"), ("4", "mar", "NOUN")]
    lines = [
        "# text = Vamos al mar",
        *(f"{id_}\t{form}\t{form}\t{tag}\tx{tag}\t_\t_\t_\t_\t_" for id_, form, tag in words),
    ]
    path = write_lines(tmp_path / "a.conllu", lines)
    assert first("tag", path, 1)["tags"] == ["VERB", "ADP", "DET", "NOUN"]
    assert first("tag", path, 1, columns="form,xpos")["tags"][0] == "xVERB"


def test_tags_without_b_and_i(tmp_path):
    speech = write_lines(tmp_path / "a.txt", ["New NNP", "York NNP", "sleeps VBZ", ""] * 3)
    assert [entity["text"] for entity in first("tag", speech, 3)["entities"]] == ["New", "York", "sleeps"]
    names = write_lines(tmp_path / "b.txt", ["New LOC", "York LOC", "sleeps O", ""] * 3)
    assert [entity["text"] for entity in first("tag", names, 3)["entities"]] == ["New York"]
    slashes = write_lines(tmp_path / "c.txt", ["19980101-01-001-001/m  林小禾/nr  去/v  苏州/ns  。/w"] * 3)
    assert first("tag", slashes, 3)["tags"] == ["nr", "v", "ns", "w"]


def test_a_position_after_each_character_is_removed(tmp_path):
    path = write_lines(tmp_path / "a.train", map("{}{}\t{}".format, TEXT, "0120100010", TAGS))
    assert first("tag", path, 1)["text"] == TEXT


def test_numbered_tags_need_their_names(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [{"tokens": ["Mara", "Lind", "sings"], "ner_tags": [1, 2, 0]}])
    with pytest.raises(tercet.TercetError, match=r"the tags are numbers.*--label_names"):
        described("tag", path)
    assert first("tag", path, 1, label_names="O,B-PER,I-PER")["tags"] == ["B-PER", "I-PER", "O"]


def test_a_table_of_tokens_may_have_a_title_empty_rows_and_any_order(tmp_path):
    rows = [[tag, word, number] for number in range(5) for word, _, tag in WORDS]
    path = write_csv(tmp_path / "a.csv", [["Names"], [], ["Tag", "Word", "Sentence"], rows[0], ["", "", ""], *rows[1:]])
    assert first("tag", path, 5)["tags"] == ["B-PER", "O", "B-LOC", "O"]
