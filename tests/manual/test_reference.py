"""Checks that the reference is that of today's code: the generated pages, the sample files and the quoted messages."""

import ast
import json
import re
import runpy

import pandas
import pytest
from helpers import ROOT

import tercet
from tercet.data.formats.registry import FORMATS, find_format
from tercet.data.sources.source import Source
from tercet.tasks.masked_lm.task import read_terms
from tercet.tasks.registry import ALL_OPTIONS
from tercet.tasks.translation.glossary_file import read_glossary
from tercet.training.setup.request import parse_request

REFERENCE = ROOT / "docs/reference"
SAMPLE = re.compile(r"^`([\w.]+)`: .*?^```\w+\n(.*?)^```", re.MULTILINE | re.DOTALL)


def test_the_generated_pages_are_current():
    for path, page in runpy.run_path(str(ROOT / "tools/write_reference.py"))["pages"]().items():
        assert path.read_text("utf-8") == page, "Run: make reference"


def test_each_command_names_its_flags_and_each_public_name_has_a_section():
    surface = json.loads((ROOT / "tests/public_surface.json").read_text())
    sections = dict(
        re.findall(r"(?ms)^## (tercet \S+)(.*?)(?=^## |\Z)", (REFERENCE / "commands.md").read_text("utf-8"))
    )
    sections["tercet compare"] += sections["tercet train"]
    assert list(sections) == [name for name in surface if name.startswith("tercet ")]
    flags = [(name, word) for name in sections for word in surface[name] if re.fullmatch(r"--\w+", word)]
    assert len(flags) > len(ALL_OPTIONS)
    assert [(name, flag) for name, flag in flags if not re.search(rf"`{flag}[` ]", sections[name])] == []
    assert sorted(re.findall("(?m)^### (.*)", (REFERENCE / "python.md").read_text("utf-8"))) == surface["tercet"]


def entities(text, *spans):
    found = [{"text": text[start:end], "type": kind, "start": start, "end": end} for start, end, kind in spans]
    return {"text": text, "entities": found}


REVIEW = {"text": "The room was clean, and the bed was soft.", "label": "good"}
PLAIN_REVIEW = {"text": "the room was clean and the bed was soft", "label": "good"}
TOPICS = {"text": "The staff were kind but it costs too much."}
SCORED = ["A man plays the guitar.", "A man is making music."]
ADA = [(0, 3, "PER"), (9, 15, "LOC")]
ANSWER = {"question": "When does the shop open?", "answer": "at nine"}
PAIR = {"source": "Where are my keys?", "target": "我的钥匙在哪里？"}
RIVER = "The river rises in the hills. It reaches the sea at the old port."
DIALOGUE = {
    "messages": [{"role": "user", "content": "When do you open?"}, {"role": "assistant", "content": "At nine."}]
}
TRIPLET = ["How do I get a new card?", "I want to replace my card.", "How do I close my account?"]
# The arguments of `tercet data`, the number of examples, and fields of the first record.
READINGS = [
    ("classify reviews.csv", 3, REVIEW),
    ("classify reviews.txt --label_names bad,good", 3, PLAIN_REVIEW),
    ("classify topics.csv --problem_type multi_label_classification", 3, TOPICS | {"labels": ["service", "price"]}),
    ("classify topic_columns.csv --label_columns price,service", 3, TOPICS | {"labels": ["price", "service"]}),
    ("classify scores.csv", 3, {"text": SCORED[0], "text_pair": SCORED[1], "label": 3.8}),
    ("classify fasttext.txt", 2, PLAIN_REVIEW),
    ("classify cats.jsonl", 2, {"text": "The room was clean.", "label": "good"}),
    ("classify studio_labels.json", 2, {"text": "The room was clean.", "label": "good"}),
    ("tag names.conll", 2, entities("Ada Lovelace left London", (0, 12, "PER"), (18, 24, "LOC"))),
    ("tag words.conllu", 1, entities("Dogs bark", (0, 4, "NOUN"), (5, 9, "VERB"))),
    *((f"tag {name}", 2, entities("Ada left London", *ADA)) for name in ("tokens.csv", "tokens.jsonl", "slashes.txt")),
    *((f"tag {name}", 2, entities("Ada left London.", *ADA)) for name in ("doccano.jsonl", "spacy.json")),
    ("tag studio_spans.json", 1, entities("Ada left London.", (9, 15, "LOC"))),
    ("tag cluener.jsonl", 1, entities("我在北京工作。", (2, 4, "address"))),
    ("qa questions.csv", 2, ANSWER),
    ("qa squad.json", 1, ANSWER),
    ("seq2seq pairs.tsv", 3, PAIR),
    ("seq2seq pairs.tsv --columns 2,1", 3, {"source": PAIR["target"]}),
    ("seq2seq train.en --train_target_file train.zh", 2, PAIR),
    ("seq2seq translations.jsonl --source_lang zh --target_lang en", 2, {"source": PAIR["target"]}),
    ("seq2seq film.en.srt --train_target_file film.zh.srt", 1, PAIR),
    *((f"seq2seq {name}", 1, PAIR) for name in ("memory.tmx", "strings.xlf", "messages.po")),
    ("seq2seq alpaca.json", 1, {"source": "When do you open?", "target": "At nine."}),
    ("bert notes.txt", 3, {"text": RIVER}),
    ("bert articles.jsonl", 2, {"text": RIVER}),
    ("bert wiki_00", 1, {"text": RIVER}),
    *((f"gpt {name}", 1, DIALOGUE) for name in ("chat.jsonl", "sharegpt.jsonl", "alpaca.json")),
    ("gpt faq.csv", 2, DIALOGUE),
    ("embed scores.csv", 3, {"texts": SCORED, "score": 3.8}),
    ("embed pairs.tsv", 3, {"texts": list(PAIR.values())}),
    ("embed reviews.csv", 3, {"texts": [REVIEW["text"]], "label": "good"}),
    ("embed notes.txt", 3, {"texts": [RIVER]}),
    ("embed triplets.csv", 2, {"texts": TRIPLET}),
    ("forecast sales.csv", 3, {"time": "2024-01-01", "tea": 120, "coffee": 310}),
]


@pytest.fixture
def samples(tmp_path, monkeypatch):
    """Writes the page's samples into the current folder, and returns their names."""
    monkeypatch.chdir(tmp_path)
    page = (REFERENCE / "formats.md").read_text("utf-8")
    contents = dict(SAMPLE.findall(page))
    assert 2 * len(contents) == page.count("```")
    for name, content in contents.items():
        (tmp_path / name).write_text(content, "utf-8")
    return set(contents)


@pytest.mark.parametrize(("arguments", "examples", "first"), READINGS, ids=[reading[0] for reading in READINGS])
def test_a_sample_is_read_as_the_page_says(arguments, examples, first, samples, cli):
    task, *words = arguments.split()
    found = json.loads(cli("data", task, "--train_file", *words).out)
    assert (found["examples"], found["skipped"], found["repaired"]) == (examples, {}, {})
    assert {name: found["records"][0][name] for name in first} == first


def test_the_samples_of_files_for_options_are_read(samples):
    assert read_glossary("glossary.tsv").translations == {"key": "密钥", "pull request": "拉取请求"}
    assert read_terms("terms.txt") == ["心房颤动", "冠状动脉造影"]
    request = parse_request("seq2seq", {"options": "options.yaml"})
    assert (request.optimization.max_minutes, request.model.config_overrides) == (10, {"dropout": 0.2})


def test_every_sample_is_tested_and_every_format_has_one(samples):
    tested = {word for arguments, _, _ in READINGS for word in arguments.split()}
    assert samples - tested == {"glossary.tsv", "terms.txt", "options.yaml"}
    table = pandas.read_csv("reviews.csv")  # a page cannot show the binary formats, and says that they are alike
    table.to_excel("reviews.xlsx", index=False)
    table.to_parquet("reviews.parquet")
    binary = {"reviews.xlsx", "reviews.parquet"}
    assert [tercet.describe_data("classify", train_file=name)["records"][0] for name in binary] == [REVIEW, REVIEW]
    assert {find_format(Source(name)).name for name in samples | binary} == {one.name for one in FORMATS}


def strings_of(code):
    """Yield each string of the code but its docstrings. An f-string has `…` in the place of each value."""
    nodes = list(ast.walk(ast.parse(code)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "…" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
            yield node.value


def is_quoted_from(strings, message):
    pattern = re.compile(".*".join(map(re.escape, message.strip("… ").split("…"))))
    return any(map(pattern.search, strings))


def test_each_message_and_variable_in_troubleshooting_is_in_the_source():
    strings = [text for path in ROOT.glob("tercet/**/*.py") for text in strings_of(path.read_text("utf-8"))]
    messages, variables = (REFERENCE / "troubleshooting.md").read_text("utf-8").split("## Environment variables")
    quoted = re.findall(r"(?m)^\| `(.*?)` \|", messages)
    assert len(quoted) == messages.count("\n| ") - messages.count("\n| message |") > 0
    assert [text for text in quoted + re.findall("`([A-Z_]+)`", variables) if not is_quoted_from(strings, text)] == []


def test_a_reworded_message_or_a_docstring_does_not_count_as_a_quote():
    strings = list(strings_of('"""Not raised."""\nfail(f"{name} is " f"empty, at line {line}.")'))
    assert is_quoted_from(strings, "… is empty, at line ….")
    assert not is_quoted_from(strings, "… is blank, at line …")
    assert not is_quoted_from(strings, "Not raised.")
