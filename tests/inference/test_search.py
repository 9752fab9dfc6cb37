"""Matches tables of queries to the rows of a corpus, and keeps the corpus's vectors in the cache."""

import csv
import json
import resource
import signal
from itertools import permutations

import numpy as np
import openpyxl
import pandas
import pytest
import torch
import transformers as hf
from capped import capped, capped_command
from helpers import write_lines

import tercet
from tercet.inference.search_index import WordIndex
from tercet.inference.torch_loading import load_to_embed

FAQ = [
    ["id", "question", "answer", "score"],
    ["F1", "how do i send a parcel back", "Use the form.", 3],
    ["F2", None, "Withdrawn.", 4],
    ["F3", "when will my money come", "In three days.", 5],
    ["F4", "怎么修改登录密码", "在设置里。", 6],
]
ASKED = [["ticket", "text"], [7, FAQ[3][1]], [8, None], [9, FAQ[1][1]]]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """An encoder with random weights, whose tokens are single characters."""
    folder = tmp_path_factory.mktemp("encoder")
    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{one}" for one in letters), *FAQ[4][1]]
    hf.BertTokenizer({token: index for index, token in enumerate(tokens)}).save_pretrained(folder)
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    hf.BertModel(hf.BertConfig(vocab_size=len(tokens), max_position_embeddings=64, **shape)).save_pretrained(folder)
    return folder


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TERCET_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    for name, rows in (("faq", FAQ), ("asked", ASKED)):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(f"{name}.xlsx")
    return tmp_path


def sheet(path):
    return [list(row) for row in openpyxl.load_workbook(path).active.values]


def test_each_query_gets_the_whole_row_of_its_match(cli, model):
    cli("search", model, "--corpus", "faq.xlsx", "--columns", "question", "--input", "asked.xlsx", "--output", "o.xlsx")
    assert sheet("o.xlsx") == [
        [*ASKED[0], "match_score", "match_id", "match_question", "match_answer", "match_score_2"],
        [*ASKED[1], 1, *FAQ[3]],
        [*ASKED[2], *[None] * 5],
        [*ASKED[3], 1, *FAQ[1]],
    ]


def test_a_query_is_written_beside_each_of_its_matches_and_once_if_it_has_none(model, folder):
    options = {"corpus": "faq.xlsx", "columns": "question", "output": "o.csv", "top_k": 2}

    def written():
        return [
            (row["ticket"], row["match_id"]) for row in csv.DictReader((folder / "o.csv").open(encoding="utf-8-sig"))
        ]

    tercet.search(model, "asked.xlsx", **options)
    assert [ticket for ticket, _ in written()] == ["7", "7", "8", "9", "9"]
    tercet.search(model, "asked.xlsx", threshold=1, **options)
    assert written() == [("7", "F3"), ("8", ""), ("9", "F1")]


def test_a_dataframe_is_searched_for_its_rows_and_a_string_is_never_opened(model):
    queries = pandas.DataFrame(ASKED[1:], columns=ASKED[0])
    hits = tercet.search(model, queries, corpus="faq.xlsx", columns="question", top_k=1)
    assert [(hit["query_row"]["ticket"], hit["row"]["answer"]) for hit in hits] == [(7, FAQ[3][2]), (9, FAQ[1][2])]
    assert tercet.search(model, "asked.xlsx", corpus=["a text"])[0]["query"] == "asked.xlsx"


def test_advice_about_the_queries_names_their_own_flag(cli, model, folder):
    write_lines(folder / "two.csv", ["left,right", *[f"{FAQ[1][1]},{FAQ[3][1]}"] * 3])
    command = ("search", model, "--corpus", "faq.xlsx", "--columns", "question", "--input", "two.csv", "--top_k", 1)
    assert "--input_columns" in cli(*command, "--input_columns", "left,right", status=2).err
    assert json.loads(cli(*command, "--input_columns", "right").out.splitlines()[0])["row"]["id"] == "F3"


@pytest.mark.parametrize("name", ["faq.xlsx", "asked.xlsx"])
def test_no_input_is_replaced(cli, model, name):
    command = ("search", model, "--corpus", "faq.xlsx", "--columns", "question", "--input", "asked.xlsx")
    assert "would replace the input" in cli(*command, "--output", name, status=2).err


def test_duplicates_are_numbered_in_the_table(cli, model, folder):
    texts = [FAQ[row][1] or "" for row in (1, 3, 2, 4, 3, 1, 3)]
    write_lines(folder / "notes.csv", ["id,text", *(f"{number},{text}" for number, text in enumerate(texts))])
    cli("search", model, "--corpus", "notes.csv", "--duplicates", "--threshold", 1, "--output", "o.xlsx")
    assert [row[2] for row in sheet("o.xlsx")] == ["duplicate_group", 2, 1, None, None, 1, 2, 1]


@pytest.mark.parametrize(
    ("names", "text", "query"),
    [
        ([f"xr{number}" for number in range(10, 40)], "printer {} will not start", "my {} is dead"),
        (list(map("".join, permutations("修改登录密码", 2))), "怎么{}怎么", "么{}怎"),
    ],
    ids=["English", "Chinese"],
)
def test_a_shared_name_raises_a_match(model, names, text, query, monkeypatch):
    def mean_rank():
        queries, corpus = [query.format(name).upper() for name in names], list(map(text.format, names))
        found = np.reshape([hit["index"] for hit in tercet.search(model, queries, corpus=corpus, top_k=30)], (30, 30))
        return np.mean([list(indices).index(right) for right, indices in enumerate(found)])

    with_words = mean_rank()
    monkeypatch.setattr("tercet.inference.search_index.BM25_WEIGHT", 0)
    assert with_words < mean_rank() - 1


def test_texts_without_words_are_searched_by_their_vectors(model):
    assert tercet.search(model, ["a", "b"], corpus=["a ?"])[1]["text"] == "a ?"
    assert not WordIndex(["?", "!"]).scores("?").any()


def test_a_corpus_is_embedded_once_until_it_or_the_model_changes(model, folder):
    embedder = load_to_embed(model, None)
    encoder, tokenizer = embedder.model, embedder.tokenizer
    sizes = []
    encoder.register_forward_pre_hook(lambda _, arguments: sizes.append(len(arguments[0])))
    texts = [f"text {number}" for number in range(20)]

    def is_embedded():
        sizes.clear()
        path = write_lines(folder / "texts.txt", texts)
        (hit,) = tercet.search(encoder, texts[5], corpus=path, tokenizer=tokenizer, top_k=1)
        assert (hit["index"], hit["score"]) == (5, pytest.approx(1, abs=1e-5))
        return sum(sizes) > len(texts)

    assert [is_embedded(), is_embedded()] == [True, False]
    texts[5] = "next 5"
    assert [is_embedded(), is_embedded()] == [True, False]
    encoder.get_input_embeddings().weight.data[tokenizer.vocab["n"], 0] += 1  # which only the sixth text has
    assert is_embedded()
    encoder.config.sentence_pooling = "max"
    assert is_embedded()
    for file in folder.glob("cache/*/vectors.f32"):
        file.write_bytes(b"")
    assert [is_embedded(), is_embedded()] == [True, False]
    assert {entry["about"].split()[1] for entry in tercet.clear_cache()} == {"vectors", "words"}
    assert is_embedded()
    encoder.get_input_embeddings().register_forward_hook(lambda _, arguments, output: -output)  # as an edited part
    assert is_embedded()


@pytest.mark.slow
@pytest.mark.parametrize("command", ["embed", "search"])
def test_a_cell_of_40_megabytes_is_cut(command, model, folder):
    write_lines(folder / "huge.csv", ["id,text", "1," + "some words " * 4_000_000, "2,a short text"])
    arguments = (
        ("--input", "huge.csv") if command == "embed" else ("--corpus", "huge.csv", "a short text", "--top_k", 1)
    )
    run = capped_command(command, model, *arguments, megabytes=1500)
    assert "Cut 1: texts longer than" in run.err
    if command == "embed":
        np.testing.assert_allclose(
            json.loads(run.out.split("\n")[0]), tercet.embed(model, ["some words " * 9])[0], atol=1e-5
        )
    else:
        assert json.loads(run.out)["index"] == 1


@pytest.mark.parametrize("name", ["o.npy", "o.csv", "o.xlsx", "copy.xlsx", "cache"])
def test_a_failed_write_is_explained_and_leaves_no_file(name, model, folder):
    write_lines(folder / "texts.txt", [f"text {number}" for number in range(500)])
    write_lines(folder / "long.txt", [np.random.default_rng(0).bytes(9000).hex(" ", 2)])
    corpus, queries = (
        ("texts.txt", "asked.xlsx") if name == "cache" else ("long.txt", "asked.xlsx" if "copy" in name else None)
    )
    command = ["search", model, "--corpus", corpus, *(["--input", queries] if queries else ["a", "b"])]
    if name == "o.npy":
        command = ["embed", model, "--input", "texts.txt"]
    elif name != "cache":
        capped_command(*command)  # fills the cache
    before = set(folder.rglob("*.*")) - set(folder.rglob("*.lock"))

    def run():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))
        return capped_command(*command, "--output", "o.csv" if name == "cache" else name, status=2).err

    assert "file too large. Free some space" in capped(run)
    assert set(folder.rglob("*.*")) - set(folder.rglob("*.lock")) == before
