"""Columns get their roles by what they hold. Where that is in doubt, the run stops with advice that works."""

import csv
import random
import re
import shlex

import pytest
from helpers import write_lines
from tables import CHINESE, ENGLISH, MOODS, described, first, write_csv

import tercet
from tercet.data.sources.source import Source
from tercet.tasks.classification.reader import read_labelled
from tercet.tasks.translation.reader import read_pairs

NUMBERS = range(24)
ORDERS = [f"2024{number * 7919:08}" for number in NUMBERS]


def test_an_order_number_is_no_text_and_an_unknown_header_is_no_example(tmp_path):
    path = write_csv(
        tmp_path / "a.csv", [["订单号", "评论内容", "情感"], *zip(ORDERS, CHINESE, ["好评", "差评"] * 12, strict=True)]
    )
    found = described("classify", path)
    assert found["records"][0] == {"text": CHINESE[0], "label": "好评"}
    assert found["labels"] == {"好评": 12, "差评": 12}
    assert found["columns"] == [
        {"name": "订单号", "kind": "id", "role": None},
        {"name": "评论内容", "kind": "text", "role": "text"},
        {"name": "情感", "kind": "category", "role": "label"},
    ]


@pytest.mark.parametrize("header", [[], [["", "0", "1"]], [["No.", "English", "Mandarin"]]])
def test_a_row_number_is_not_translated(header, tmp_path):
    path = write_csv(tmp_path / "a.csv", [*header, *zip(NUMBERS, ENGLISH, CHINESE, strict=True)])
    assert first("seq2seq", path) == {"source": ENGLISH[0], "target": CHINESE[0]}


def test_a_tie_shows_the_columns_and_a_line_that_works(tmp_path):
    rows = zip(ENGLISH, ["north", "south", "east"] * 8, MOODS, strict=True)
    path = write_csv(tmp_path / "a.csv", [["remark", "first thing", "second thing"], *rows])
    with pytest.raises(tercet.TercetError) as refusal:
        described("classify", path)
    assert "2 'first thing': category, such as 'north'" in str(refusal.value)
    choices = [shlex.split(line)[1] for line in str(refusal.value).splitlines() if line.startswith("  --columns")]
    assert {first("classify", path, columns=choice)["label"] for choice in choices} == {"north", "good"}
    assert first("classify", path, columns="remark，second thing")["label"] == "good"


def test_several_files_are_read_in_one_direction(tmp_path):
    write_csv(tmp_path / "a.csv", [["en", "zh"], [ENGLISH[0], CHINESE[0]]])
    write_csv(tmp_path / "b.csv", [["Chinese", "English"], [CHINESE[1], ENGLISH[1]]])
    assert [record["source"] for record in described("seq2seq", tmp_path)["records"]] == ENGLISH[:2]


@pytest.mark.parametrize(("option", "examples"), [("true", 23), ("false", 24)])
def test_the_user_can_say_whether_there_is_a_header(option, examples, tmp_path):
    path = write_csv(tmp_path / "a.csv", zip(ENGLISH, MOODS, strict=True))
    assert described("classify", path, header=option)["examples"] == examples


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|", "_!_", " ||| "])
@pytest.mark.parametrize("extension", ["csv", "tsv", "txt"])
def test_the_delimiter_is_found_whatever_the_extension(delimiter, extension, tmp_path):
    path = write_lines(tmp_path / f"a.{extension}", map(delimiter.join, zip(CHINESE, MOODS, strict=True)))
    assert first("classify", path) == {"text": CHINESE[0], "label": "good"}


def test_any_delimiter_can_be_given(tmp_path):
    path = write_lines(tmp_path / "a.txt", map(" => ".join, zip(ENGLISH, CHINESE, strict=True)))
    assert first("seq2seq", path, delimiter=" => ") == {"source": ENGLISH[0], "target": CHINESE[0]}


@pytest.mark.parametrize("odd", ["two\nlines; and, more", 'He said "wow", really', "a\tTAB"])
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("row", [0, 500])
def test_quoted_cells_are_read_wherever_the_first_one_is(odd, delimiter, row, tmp_path):
    texts = ENGLISH * 25
    texts[row] = odd
    path = write_csv(tmp_path / "a.txt", [["text", "label"], *zip(texts, MOODS * 25, strict=True)], delimiter)
    assert [record.texts[0] for record in read_labelled(Source(path))] == texts


def test_quotes_in_a_tsv_that_no_spreadsheet_wrote_are_text(tmp_path):
    texts = ['" It opens here', "goes on", 'and closes "', '"Hello"', *ENGLISH]
    path = write_lines(tmp_path / "a.tsv", [f"{text}\t{number % 2}" for number, text in enumerate(texts)])
    assert [record.texts[0] for record in read_labelled(Source(path))] == texts


EXTRAS = {
    "row": lambda generator, row: row + 1,
    "order": lambda generator, row: f"A{generator.randrange(10**8):08}",
    "date": lambda generator, row: f"2024-{generator.randint(1, 12):02}-{generator.randint(1, 28):02}",
    "link": lambda generator, row: f"https://example.org/{generator.getrandbits(32):x}",
    "amount": lambda generator, row: generator.randrange(10, 100_000),
    "blank": lambda generator, row: "",
}
NAMES = ["alpha", "Field B", "备注甲", "x_1", "Spalte", "项目", "datum", "K", "记录", "colonne"]


def random_table(generator, folder, wanted):
    """The wanted columns among up to three others, under any names or none, with any delimiter and encoding."""
    count = len(wanted[0])
    extras = generator.sample(sorted(EXTRAS), generator.randint(0, 3))
    columns = list(wanted)
    for name in extras:
        columns.insert(generator.randint(0, len(columns)), [EXTRAS[name](generator, row) for row in range(count)])
    header = [generator.sample(NAMES, len(columns))] if generator.random() < 0.7 else []
    path = folder / f"a.{generator.choice(['csv', 'tsv', 'txt'])}"
    encoding = generator.choice(["utf-8", "utf-8-sig", "utf-16", "gb18030"])
    quoting = generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    return write_csv(path, [*header, *zip(*columns, strict=True)], generator.choice(",;\t"), encoding, quoting=quoting)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classify", "seq2seq"])
def test_random_tables_give_the_same_records_or_a_refusal(task, tmp_path):
    generator = random.Random(0)
    english = [*ENGLISH, 'Well, "sturdy" is one word for it.', "It came late; it was wet."]
    chinese = [*CHINESE, "怎么说呢，还算“结实”。", "来得晚，还是湿的。"]
    refused = 0
    for _ in range(300):
        if task == "classify":
            texts = generator.choice([english, chinese])
            labels = generator.choice([["good", "bad"], ["0", "1"], ["好评", "差评"]]) * 13
            path = random_table(generator, tmp_path, generator.choice([[texts, labels], [labels, texts]]))
            expected = [((text,), label) for text, label in zip(texts, labels, strict=True)]
        else:
            path = random_table(generator, tmp_path, [english, chinese])
            expected = list(zip(english, chinese, strict=True))
        try:
            records = [record[:2] for record in (read_labelled if task == "classify" else read_pairs)(Source(path))]
        except tercet.TercetError as error:
            assert re.search("--columns|--header|--encoding|--delimiter", str(error))
            refused += 1
        else:
            assert records == expected
    assert refused <= 0.05 * 300
