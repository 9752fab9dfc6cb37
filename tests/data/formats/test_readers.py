import gzip
import json

import pytest
from helpers import corpus, corpus_text, write_lines

import tercet
from tercet.data.readers import running_text as texts
from tercet.data.sources.source import DataCounts, Source
from tercet.experiments.demo import SHOWN_DAY, date_corpus, in_chinese
from tercet.tasks.classification import reader as labelled
from tercet.tasks.question_answering import reader as questions
from tercet.tasks.tagging import reader as tagged
from tercet.tasks.translation import reader as pairs


def listing(reader):
    def read(path, columns=(), counts=None, targets=None, **settings):
        sources = (Source(name, columns, counts=counts or DataCounts(), **settings) for name in (path, targets) if name)
        return list(reader(*sources))

    return read


read_pairs, read_labelled, read_tagged = map(listing, (pairs.read_pairs, labelled.read_labelled, tagged.read_tagged))
read_paragraphs, read_passages = map(listing, (texts.read_paragraphs, texts.read_passages))
read_questions = listing(questions.read_questions)

PAIRS = [('"Hi, you', "你好"), ("None", "007"), ("a\u2028b\x85c\rd", "NaN")]
TSV = "".join(f"{source}\t{target}\n" for source, target in PAIRS)
SPELLINGS = {
    "plain.tsv": TSV.encode(),
    "lone.txt": TSV.encode(),
    "PACKED.TSV.GZ": gzip.compress(TSV.encode()),
    "windows.tsv": TSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode.txt": TSV.replace("\n", "\r\n").encode("utf-16"),
    "header.tsv": ("Source\tTarget\n\n" + TSV.rstrip()).encode(),
    "title.tsv": ("Greetings\t\n\nsource\ttarget\n" + TSV).encode(),
    "excel.csv": 'sep=;\n"""Hi, you";你好\n  \nNone;007\n"a\u2028b\x85c\rd";NaN\n'.encode(),
    "all_quoted.tsv": '"""Hi, you"\t"你好"\n"None"\t"007"\n"a\u2028b\x85c\rd"\t"NaN"\n'.encode(),
    "extra.tsv": TSV.replace("\n", "\tCC-BY\n").encode(),
    "quoted.csv": 'en,zh\n"""Hi, you",你好\nNone,007\n"a\u2028b\x85c\rd",NaN\n'.encode(),
    "commas.tsv": 'en,zh\n"""Hi, you",你好\nNone,007\n"a\u2028b\x85c\rd",NaN\n'.encode(),
    "semicolons.csv": '"""Hi, you";你好\nNone;007\n"a\u2028b\x85c\rd";NaN\n'.encode(),
    "named.jsonl": "\n".join(json.dumps({"id": "1", "target": b, "source": a}) for a, b in PAIRS).encode(),
    "hub.jsonl": "\n".join(
        json.dumps({"translation": {"en": a, "zh": b}}, ensure_ascii=False) for a, b in PAIRS
    ).encode(),
    "array.json": json.dumps([{"question": a, "reply": b} for a, b in PAIRS], indent=1).encode(),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_pairs(name, tmp_path):
    (tmp_path / name).write_bytes(SPELLINGS[name])
    assert read_pairs(str(tmp_path / name)) == PAIRS


def test_carriage_returns_end_lines_in_a_file_without_line_feeds(tmp_path):
    (tmp_path / "mac.tsv").write_bytes(b"a\tb\rc\td\r")
    assert read_pairs(str(tmp_path / "mac.tsv")) == [("a", "b"), ("c", "d")]


def test_with_numbered_columns_no_data_is_taken_for_a_header(tmp_path):
    path = write_lines(tmp_path / "words.tsv", ["1\t2", "English\t英文"])
    assert read_pairs(path, ["1", "2"]) == [("1", "2"), ("English", "英文")]


def test_one_known_name_makes_a_header_above_sentences_but_not_in_a_list_of_words(tmp_path):
    sentences = write_lines(tmp_path / "a.tsv", ["source\tDeutsch", "A cat.\tEine Katze."])
    assert read_pairs(sentences) == [("A cat.", "Eine Katze.")]
    words = write_lines(tmp_path / "b.tsv", ["source\tQuelle", "cat\tKatze"])
    assert read_pairs(words) == [("source", "Quelle"), ("cat", "Katze")]


def test_columns_choose_the_direction(tmp_path):
    path = write_lines(tmp_path / "pairs.tsv", ["en\tzh", "cat\t猫"])
    for columns in (["zh", "en"], ["2", "1"]):
        assert read_pairs(path, columns) == [("猫", "cat")]


def test_aligned_files_keep_their_alignment_and_count_half_empty_pairs(tmp_path):
    sources = write_lines(tmp_path / "a.en", ["one\ttab", "", "odd\u2028\rbreaks", "alone"])
    targets = write_lines(tmp_path / "a.de", ["eins", "", "zwei", " "])
    counts = DataCounts()
    assert read_pairs(sources, [], counts, targets) == [("one\ttab", "eins"), ("odd\u2028\rbreaks", "zwei")]
    assert counts.skipped == {"pairs with one side empty": 1}
    with pytest.raises(tercet.TercetError, match=r"a\.en has 4 and .*b\.de has 1"):
        read_pairs(sources, targets=write_lines(tmp_path / "b.de", ["eins"]))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("mixed.tsv", "a\t你\nb\t好\n".encode() + "c\t你好\n".encode("gbk"), "line 3: this is not UTF-8"),
        ("binary.tsv", b"a\tb\n\x81\x01\x02\x03\x8d\n", "line 2: .*cannot be detected.*--encoding"),
        ("unmarked.tsv", "a\tb\n".encode("utf-16-le"), "line 1: a NUL byte.*--encoding utf-16-le"),
        ("open.csv", b'a,b\n"c,d\ne,f\n', "line 2: invalid CSV"),
        ("deep.jsonl", b'{"a": ' + b"[" * 100 + b"]" * 100 + b"}", "line 1: JSON nested deeper than the limit of 100"),
        ("deeper.json", b"[" * 10**6, "line 1: JSON nested deeper"),
        ("text.xlsx", b"a\tb\n", "as a workbook"),
        ("text.parquet", b"a\tb\n", "as Parquet"),
        ("cut.tsv.gz", gzip.compress(TSV.encode() * 99)[:-20], "damaged or cut off"),
        ("short.tsv", b"a\tb\nc\n", "line 2: there is no column '2'"),
        ("one.txt", b"just text\n", "line 1: expected a source and a target"),
        ("broken.jsonl", b'{"source": "a", "target": "b"}\n{"source": \n', "line 2: invalid JSON"),
        ("list.jsonl", b'{"source": ["a"], "target": "b"}\n', "line 1: 'source' must be text"),
        ("half.jsonl", b'{"source": "\\ud83d", "target": "b"}\n', "line 1: unreadable JSON"),
        ("ragged.csv", b"a,b\nc,d,e\n", "line 2: 3 columns"),
        ("two_headers.tsv", b"from\tinto\nsource\ttarget\na\tb\n", "line 2: this looks like a header"),
        ("empty.tsv", b"\n", "holds no examples"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_place(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(tercet.TercetError, match=f"{name}.*{message}"):
        read_pairs(str(tmp_path / name))


def test_documents_end_at_blank_lines_and_at_rows(tmp_path):
    plain = write_lines(tmp_path / "text.txt", ["one", "two", " ", "three"])
    rows = write_lines(tmp_path / "text.jsonl", [{"id": "a", "text": "one\ntwo"}, {"id": "b", "text": "three"}])
    for path in (plain, rows):
        assert read_paragraphs(path) == [("one", 0), ("two", 0), ("three", 1)]
    assert read_passages(rows) == [("one\ntwo", True), ("three", True)]


@pytest.mark.parametrize(
    ("name", "lines", "expected"),
    [
        ("plain.txt", ["pos so good", "__label__neg bad"], [(("so good",), "pos"), (("bad",), "neg")]),
        ("last.tsv", ["so good\t1", "bad\t0"], [(("so good",), "1"), (("bad",), "0")]),
        ("pair.tsv", ["Label\tsentence1\tsentence2", "yes\ta\tb"], [(("a", "b"), "yes")]),
        (
            "many.jsonl",
            [{"text": "a", "labels": ["x", "y"]}, {"text": "b", "labels": []}],
            [(("a",), ("x", "y")), (("b",), ())],
        ),
        ("words.tsv", ["Label\tText A", "1\tgood"], [(("good",), "1")]),
        ("zero.jsonl", [{"text": "a", "label": 0}], [(("a",), "0")]),
    ],
)
def test_labelled_texts(name, lines, expected, tmp_path):
    assert [record[:2] for record in read_labelled(write_lines(tmp_path / name, lines))] == expected


@pytest.mark.parametrize(
    "tags",
    [
        "B-PER I-PER I-PER B-PER O B-LOC",
        "B-PER I-PER E-PER S-PER O S-LOC",
        "B-PER M-PER E-PER S-PER O S-LOC",
        "I-PER I-PER I-PER B-PER O I-LOC",
    ],
)
def test_every_scheme_becomes_iob2(tags, tmp_path):
    columns = write_lines(tmp_path / "a.txt", map(" ".join, zip("王小明李在京", tags.split(), strict=True)))
    rows = write_lines(tmp_path / "a.jsonl", [{"text": "王小明李在京", "tags": tags.split()}])
    for path in (columns, rows):
        (record,) = read_tagged(path, [])
        assert (record.text, record.tags) == ("王小明李在京", ["B-PER", "I-PER", "I-PER", "B-PER", "O", "B-LOC"])


def test_a_tag_of_no_scheme_is_refused(tmp_path):
    with pytest.raises(tercet.TercetError, match="line 2: 'NOUN'"):
        read_tagged(write_lines(tmp_path / "a.conll", ["the O", "cat NOUN"]), [])


def test_a_wrong_answer_start_is_repaired_to_the_nearest_occurrence_and_counted(tmp_path):
    answers = [[{"text": "cat", "answer_start": start}] for start in (2, 16)] + [
        [{"text": "cow", "answer_start": 0}],
        [],
    ]
    paragraph = {"context": "a cat, a dog, a  cat", "qas": [{"question": "what?", "answers": one} for one in answers]}
    counts = DataCounts()
    found = read_questions(write_lines(tmp_path / "a.json", [{"data": [{"paragraphs": [paragraph]}]}]), [], counts)
    assert [question.span for question in found] == [(2, 5), (17, 20), None]
    assert (counts.repaired.total(), counts.skipped.total()) == (1, 1)


@pytest.mark.parametrize("start", [6, "6", 6.0])
def test_an_answer_start_in_any_spelling_picks_its_occurrence(start, tmp_path):
    row, counts = {"question": "what?", "context": "cat & cat", "answer": "cat", "answer_start": start}, DataCounts()
    (question,) = read_questions(write_lines(tmp_path / "a.jsonl", [row]), [], counts)
    assert (question.span, counts.repaired) == ((6, 9), {})


def test_the_real_corpora_are_read_whole():
    counts = DataCounts()
    assert len(read_pairs(corpus("multi30k/train.en.gz"), [], counts, corpus("multi30k/train.de.gz"))) == 29_000
    tatoeba = read_pairs(corpus("tatoeba_cmn_eng/cmn.txt.gz"), [], counts)
    assert (len(tatoeba), tatoeba[0]) == (29_155, ("Hi.", "嗨。"))
    passages = read_passages(corpus("tinyshakespeare/input.txt.gz"), [], counts)
    assert "".join(passage.text for passage in passages) == corpus_text("tinyshakespeare/input.txt.gz")
    assert len(read_labelled(corpus("chnsenticorp/train.tsv.gz"), [], counts)) == 9600
    assert len(read_labelled(corpus("sst2/train.txt.gz"), [], counts)) == 6920
    wnut = read_tagged(corpus("wnut17/train.conll.gz"), [])
    lines = [line for line in corpus_text("wnut17/train.conll.gz").split("\n") if line.strip()]
    assert (len(wnut), sum(len(record.tags) for record in wnut)) == (3394, len(lines))
    uner = read_tagged(corpus("uner_zh/dev.iob2.gz"), [])
    assert (len(uner), uner[0].text[:8]) == (500, "同样，施力的大小")
    assert len(read_questions(corpus("xquad/en.json.gz"), [], counts)) == 1190
    assert not counts.skipped
    for question in read_questions(corpus("cmrc2018/dev.json.gz"), [], counts):
        assert question.context[slice(*question.span)] in map(str.strip, question.answers)
    assert counts.repaired


def test_dates():
    assert in_chinese(SHOWN_DAY) == "二〇二六年六月十二日"
    assert in_chinese(SHOWN_DAY.replace(1950, 10, 20)) == "一九五〇年十月二十日"
    training, test = date_corpus((3000, 500), seed=0)
    assert not {pair.target for pair in training} & {in_chinese(SHOWN_DAY), *(pair.target for pair in test)}
    assert {len(pair.source) for pair in training} == {6, 7, 8, 9, 10}
