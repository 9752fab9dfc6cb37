"""A text that the vocabulary cannot read gets no result, and a command stops if that is most of its input."""

import csv
import io
import json

import numpy as np
import openpyxl
import pytest
import transformers as hf
from helpers import WORDS, close, sentences, write_lines
from stock_models import stock_model

import tercet

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", "a", *WORDS]
CHINESE = ["房间很脏", "服务很差", "早餐很棒"]
ENGLISH = ["red cat runs.", "blue dog sleeps.", "green bird sings.", "red dog."]
CAUSE = "texts that the model's vocabulary cannot read"


def english_model(folder, name="BertForSequenceClassification", **fields):
    stock_model(name, **fields).save_pretrained(folder)
    hf.BertTokenizer({token: index for index, token in enumerate(VOCABULARY)}).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return english_model(tmp_path_factory.mktemp("classifier"))


def test_chinese_texts_are_no_duplicates_under_an_english_model(cli, tmp_path):
    corpus = [*CHINESE, "My card is lost", "My card is lost.", "Where is the station?", "It rains."]
    run = cli("search", MINILM, "--corpus", write_lines(tmp_path / "mixed.txt", corpus), "--duplicates")
    assert [json.loads(line)["indices"] for line in run.out.splitlines()] == [[3, 4]]
    assert f"Skipped 3: {CAUSE}." in run.err
    run = cli("search", MINILM, "--corpus", write_lines(tmp_path / "zh.txt", corpus[:4]), "--duplicates", status=2)
    assert not run.out and "3 of the 4" in run.err and MULTILINGUAL in run.err


def test_an_unreadable_text_is_not_found_and_finds_nothing(classifier):
    hits = tercet.search(classifier, [CHINESE[0], *ENGLISH[:2]], corpus=[*CHINESE, *ENGLISH], top_k=9)
    assert {(hit["query"], hit["index"]) for hit in hits} == {(one, row) for one in ENGLISH[:2] for row in range(3, 7)}
    with pytest.raises(tercet.TercetError, match="cannot read the text '房间很脏'"):
        tercet.search(classifier, CHINESE[0], corpus=ENGLISH)


def test_an_unreadable_text_has_no_vector(cli, classifier):
    texts = [ENGLISH[0], CHINESE[0], ENGLISH[1]]
    vectors = tercet.embed(classifier, texts)
    assert np.isnan(vectors[1]).all()
    close(vectors[[0, 2]], tercet.embed(classifier, ENGLISH[:2]))
    assert cli("embed", classifier, stdin="\n".join(texts)).out.splitlines()[1] == "null"


@pytest.mark.parametrize(
    ("name", "fields", "key", "empty"),
    [
        ("BertForSequenceClassification", {}, "label", None),
        ("BertForTokenClassification", {"id2label": {0: "B-A", 1: "B-B"}}, "entities", []),
        ("BertForQuestionAnswering", {}, "answer", None),
    ],
)
def test_an_unreadable_row_has_no_prediction(name, fields, key, empty, tmp_path, caplog):
    model = english_model(tmp_path, name, **fields)
    texts = [ENGLISH[0], CHINESE[0], ENGLISH[1]]
    rows = [{"question": "red cat", "context": text} for text in texts] if key == "answer" else texts
    results = tercet.predict(model, rows)
    assert [result[key] == empty for result in results] == [False, True, False]
    assert f"Skipped 1: {CAUSE}." in caplog.text


def test_a_mostly_unreadable_input_gives_no_output(cli, classifier, tmp_path):
    file = write_lines(tmp_path / "texts.txt", [*ENGLISH, *CHINESE * 200])
    run = cli("predict", classifier, "--input", file, status=2)
    assert not run.out and "600 of the 604" in run.err and "google-bert/bert-base-chinese" in run.err
    cli("predict", classifier, "--input", file, "--output", tmp_path / "out.csv", status=2)
    assert [path.name for path in tmp_path.iterdir()] == ["texts.txt"]


def test_the_order_of_the_rows_does_not_decide(classifier, tmp_path, monkeypatch):
    monkeypatch.setattr("tercet.inference.predict._INPUTS_AT_ONCE", 2)
    texts = [*CHINESE, "", "", *ENGLISH]
    assert [bool(result["label"]) for result in tercet.predict(classifier, texts)] == [False] * 5 + [True] * 4
    tercet.predict(classifier, texts, output=tmp_path / "kept.csv")
    rows = csv.DictReader((tmp_path / "kept.csv").read_text("utf-8-sig").splitlines())
    assert [bool(row["predicted_label"]) for row in rows] == [False] * 5 + [True] * 4

    late = [*ENGLISH, *CHINESE * 2]
    with pytest.raises(tercet.TercetError, match="6 of the 10"):
        tercet.predict(classifier, late, output=tmp_path / "refused.csv")
    assert not (tmp_path / "refused.csv").exists()
    workbook = openpyxl.Workbook()
    for text in ["text", *late]:
        workbook.active.append([text])
    workbook.save(tmp_path / "late.xlsx")
    with pytest.raises(tercet.TercetError, match="6 of the 10"):
        tercet.predict(classifier, tmp_path / "late.xlsx", output=tmp_path / "refused.xlsx")
    assert not (tmp_path / "refused.xlsx").exists()
    stream = io.StringIO()
    with pytest.raises(tercet.TercetError, match="6 of the 10"):
        tercet.predict(classifier, late, output=stream)
    assert stream.getvalue().count("\n") == len(late)  # a stream that has begun is not left half-written


def test_someone_who_types_an_unreadable_line_can_go_on(cli, classifier, monkeypatch):
    monkeypatch.setattr("tercet.inference.predict.is_typed", lambda source: True)
    run = cli("predict", classifier, stdin="\n".join([*CHINESE, ENGLISH[0]]))
    assert [bool(json.loads(line)["label"]) for line in run.out.splitlines()] == [False, False, False, True]
    assert run.err.count("cannot read this text") == 3


def test_fill_mask_refuses_an_unreadable_text(tmp_path):
    model = english_model(tmp_path, "BertForMaskedLM")
    assert tercet.fill_mask(model, "[MASK]")
    with pytest.raises(tercet.TercetError, match="google-bert/bert-base-chinese"):
        tercet.fill_mask(model, "很[MASK]")


def test_evaluate_scores_only_the_readable_examples(classifier):
    rows = [{"text": text, "label": f"LABEL_{number % 2}"} for number, text in enumerate([*ENGLISH, *CHINESE])]
    assert tercet.evaluate(classifier, rows) == tercet.evaluate(classifier, rows[:4]) | {"skipped": {CAUSE: 3}}
    with pytest.raises(tercet.TercetError, match="3 of the 4"):
        tercet.evaluate(classifier, rows[3:])


def test_training_stops_unless_added_tokens_make_the_data_readable(classifier, tmp_path):
    rows = [{"text": text * (1 + number % 5), "label": text[-1]} for number, text in enumerate(CHINESE * 10)]
    options = {"train_file": rows, "model_name_or_path": classifier, "output_dir": tmp_path, "max_steps": 1}
    with pytest.raises(tercet.TercetError, match=r"bert-base-chinese.*--add_tokens auto"):
        tercet.train("classify", **options)
    tercet.train("classify", add_tokens="auto", **options)
    assert all(result["label"] for result in tercet.predict(tmp_path, CHINESE))


def test_training_stops_if_the_vocabulary_cannot_write_the_targets(classifier, tmp_path):
    rows = [{"source": " ".join(words), "target": CHINESE[0] * len(words[0])} for words in sentences(30)]
    with pytest.raises(tercet.TercetError, match="vocabulary cannot read"):
        tercet.train("seq2seq", train_file=rows, tokenizer_name=classifier, output_dir=tmp_path, max_steps=1)
