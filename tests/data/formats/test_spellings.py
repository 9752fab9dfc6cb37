"""However a file was saved, each reader gives the examples of the clean one, with no option."""

import bz2
import csv
import gzip
import io
import json
import lzma
import sys
from itertools import repeat

import datasets
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
from helpers import corpus_text, run_python, write_lines
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import tercet
from tercet.data.corpus.run_sources import resolve_sources
from tercet.data.sources.lines import read_lines, zstd
from tercet.data.sources.source import Source
from tercet.tasks.translation.reader import read_sources
from tercet.training.setup.request import parse_request

SCRIPTS = {
    "gb18030": ["北京是中国的首都。", "今天天气很好", "我不知道"],
    "big5": ["台北是一個很大的城市。", "今天天氣很好", "我不知道"],
    "cp1252": ["Das Mädchen grüßt.", "Wie geht’s für Jörg?", "„schön“"],
}
ODD = ["None", "007", '"NaN, he said; so']


def table(task, texts):
    """Its header, and its rows."""
    return {
        "seq2seq": (["source", "target"], list(zip(ODD, texts, strict=True)) + list(zip(texts, ODD, strict=True))),
        "classify": (["text", "label"], [(text, label) for text in texts + ODD for label in ("007", "None")]),
        "gpt": (["text"], [[text] for text in texts + ODD]),
        "bert": (["text"], [[text] for text in texts + ODD]),
        "qa": (["question", "context", "answer"], [(odd, f"{odd} {t}", t) for odd, t in zip(ODD, texts, strict=True)]),
        "tag": (["token", "tag"], [(text.replace(" ", ""), "B-X") for text in texts + ODD]),
    }[task]


def as_csv(rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


def as_xlsx(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(list(row))
    book.save(content := io.BytesIO())
    return content.getvalue()


def spellings(task, encoding):
    header, rows = table(task, SCRIPTS[encoding])
    tsv, objects = (
        "".join("\t".join(row) + "\n" for row in [header, *rows]),
        [dict(zip(header, r, strict=True)) for r in rows],
    )
    if task == "tag":
        objects = [{"tokens": [token for token, _ in rows], "tags": [tag for _, tag in rows]}]
    jsonl = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in objects)
    pa.parquet.write_table(pa.Table.from_pylist(objects), parquet := io.BytesIO())
    yield from {"clean.tsv": tsv.encode(), "a.parquet": parquet.getvalue(), "a.xlsx": as_xlsx([header, *rows])}.items()
    texts = {"tsv": tsv, "csv": as_csv([header, *rows]), "jsonl": jsonl}
    texts["json"] = json.dumps(objects, ensure_ascii=False, indent=1)
    for extension, text in texts.items():
        for codec in ("utf-8-sig", "utf-16", encoding):
            yield f"{codec}.{extension}", text.replace("\n", "\r\n").rstrip("\r\n").encode(codec)
        for suffix, library in {"gz": gzip, "bz2": bz2, "xz": lzma, "zst": zstd}.items():
            yield f"我的 文件.{extension}.{suffix}".upper(), library.compress(text.encode(encoding))
    if task == "tag":
        return
    upper, blank = [name.upper() for name in header], [""] * len(header)
    wide = [[*upper, "Note"], blank, *([*row, "x"] for row in rows), blank]
    titled = [["My data"], [], *wide] if len(header) > 1 else [upper, blank, *rows]
    yield from {"semicolons.csv": as_csv(titled, ";").encode(), "tabs.csv": as_csv(titled, "\t").encode()}.items()
    yield "titled.xlsx", as_xlsx(titled)
    yield "wide.csv", as_csv(wide).encode()
    if task != "qa":
        yield from {"bare.csv": as_csv(rows).encode(), "bare.xlsx": as_xlsx(rows)}.items()


def read(task, data, **options):
    request = parse_request(task, {"train_file": data, "output_dir": "unused", **options})
    sources = resolve_sources(request.data)
    found, counts = request.task_spec.load().from_data(request.task, sources, request.model).read(sources.training)
    records = [record[:2] if hasattr(record, "where") else tuple(record) for record in found]
    return records, dict(+counts.skipped)


@pytest.mark.parametrize("encoding", SCRIPTS)
@pytest.mark.parametrize("task", ["seq2seq", "classify", "gpt", "bert", "qa", "tag"])
def test_every_spelling_gives_the_same_examples(task, encoding, tmp_path):
    found = {}
    for name, content in spellings(task, encoding):
        (tmp_path / name).write_bytes(content)
        found[name] = read(task, tmp_path / name)
    assert found == dict.fromkeys(found, found["clean.tsv"])
    assert len(found["clean.tsv"][0]) == (1 if task == "tag" else len(table(task, SCRIPTS[encoding])[1]))
    assert "007" in str(found["clean.tsv"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "encoding"),
    [("zhwiki/text.txt.gz", "gb18030"), ("zhwiki/text.txt.gz", "cp950"), ("multi30k/val.de.gz", "cp1252")],
)
def test_real_paragraphs_are_never_misread_and_seldom_refused(name, encoding, tmp_path):
    lines = [line for line in corpus_text(name).split("\n") if line.encode(encoding, "ignore").decode(encoding) == line]
    lines, refused = [line for line in lines if not line.isascii()][:300], 0
    for line in lines:
        (tmp_path / "a.txt").write_bytes(line.encode(encoding))
        try:
            assert list(read_lines(Source(str(tmp_path / "a.txt")))) == [(1, line)]
        except tercet.TercetError:
            refused += 1
    assert refused < 0.05 * len(lines)


def test_the_encoding_is_told_after_any_amount_of_ascii_is_said_and_can_be_given(tmp_path, capsys):
    (tmp_path / "a.tsv").write_bytes(b"a\tb\n" * 50_000 + "good\t很好\n".encode("gbk"))
    assert read("seq2seq", tmp_path / "a.tsv")[0][-1] == ("good", "很好")
    assert "the encoding is GB18030" in capsys.readouterr().err
    for encoding in ("euc_kr", "utf-16-le"):
        (tmp_path / "a.tsv").write_bytes("hello\t안녕\n".encode(encoding))
        assert read("seq2seq", tmp_path / "a.tsv", encoding=encoding)[0] == [("hello", "안녕")]


def test_numbers_in_a_workbook_and_in_json_keep_their_spelling(tmp_path):
    book = openpyxl.Workbook()
    book.active.append([7, 2.5])
    book.active["A1"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    assert read("seq2seq", tmp_path / "a.xlsx")[0] == [("007", "2.5")]
    assert read("seq2seq", write_lines(tmp_path / "a.jsonl", ['{"source": 1.50, "target": NaN}']))[0] == [
        ("1.50", "NaN")
    ]


def test_several_files_a_folder_and_a_pattern(tmp_path):
    (tmp_path / "sub").mkdir()
    paths = [write_lines(tmp_path / name, [f"{name}\tx"]) for name in ("part2.tsv", "part10.tsv", "sub/[a].tsv")]
    write_lines(tmp_path / "README.md", ["about"])
    write_lines(tmp_path / "part3.tsv", [])
    expected = [(name, "x") for name in ("part2.tsv", "part10.tsv", "sub/[a].tsv")]
    for data in (paths, tmp_path, tmp_path / "**/*.tsv"):
        assert read("seq2seq", data)[0] == expected
    assert [document for _, document in read("bert", [write_lines(tmp_path / "a.txt", ["a", "b"])] * 2)[0]] == [
        0,
        0,
        1,
        1,
    ]
    with pytest.raises(tercet.TercetError, match="no file that matches"):
        read("gpt", tmp_path / "*.csv")
    with pytest.raises(tercet.TercetError, match="3 files of sources, but 1 of targets"):
        read("seq2seq", paths, train_target_file=paths[0])


def test_datasets_in_memory_on_disk_and_by_name(tmp_path):
    data = datasets.Dataset.from_list([{"id": "1", "translation": {"en": "cat", "zh": "猫"}}])
    data.save_to_disk(tmp_path / "one")
    datasets.DatasetDict(train=data).save_to_disk(tmp_path / "splits")
    data.to_parquet(tmp_path / "hub/train.parquet")
    for source in (data, data.to_iterable_dataset(), tmp_path / "one", tmp_path / "splits", [("cat", "猫")]):
        assert read("seq2seq", source)[0] == [("cat", "猫")]
    assert read("seq2seq", None, dataset_name=tmp_path / "hub", source_lang="zh", target_lang="en")[0] == [
        ("猫", "cat")
    ]


def test_a_datasets_numbered_labels_get_their_names(tmp_path):
    data = datasets.Dataset.from_dict({"text": ["a", "b"], "label": [1, -1], "tags": [[1], [0]]})
    data = data.cast_column("label", datasets.ClassLabel(names=["bad", "good"]))
    data = data.cast_column("tags", datasets.List(datasets.ClassLabel(names=["O", "B-X"])))
    data.to_parquet(tmp_path / "a.parquet")
    for source in (data, tmp_path / "a.parquet"):
        assert read("classify", source) == ([(("a",), "good")], {"rows without text or without a label": 1})
        assert [tags for _, _, tags in read("tag", source)[0]] == [["B-X"], ["O"]]


@pytest.mark.slow
@pytest.mark.parametrize("library", [gzip, bz2, lzma, zstd], ids=lambda library: library.__name__)
def test_a_cut_off_archive_is_refused_or_on_request_read_as_far_as_it_goes(library, tmp_path):
    pairs = [(str(number**3), f"第{number}行") for number in range(100_000)]
    content = library.compress("".join(f"{one}\t{other}\n" for one, other in pairs).encode())
    (tmp_path / "a.tsv").write_bytes(content[:-50])
    with pytest.raises(tercet.TercetError, match=r"a\.tsv: the archive is damaged or cut off after line \d+"):
        read("seq2seq", tmp_path / "a.tsv")
    found, skipped = read("seq2seq", tmp_path / "a.tsv", skip_bad_rows=True)
    assert found == pairs[: len(found)] != []
    assert skipped == {"ends of damaged archives": 1}


@pytest.mark.parametrize(
    ("task", "name", "good", "bad", "cause"),
    [
        ("seq2seq", "a.tsv", "é\tb\n", b"alone\n", "broken rows"),
        ("seq2seq", "a.tsv", "今天天气很好。" * 4 + "\tb\n", b"\xff\tb\n", "lines in another encoding"),
        ("seq2seq", "a.csv", "a,b\n", b'"a"x,b\n', "lines of invalid CSV"),
        ("classify", "a.jsonl", '{"text": "a", "label": 1}\n', b'{"text": \n', "broken rows"),
        ("tag", "a.conll", "a O\n\n", b"a NOUN\n\n", "broken rows"),
        ("qa", "a.jsonl", '{"question": "a", "context": "b", "answer": "b"}\n', b"[1]\n", "broken rows"),
        ("gpt", "a.jsonl", '{"text": "a"}\n', b'{"text": ["a"]}\n', "broken rows"),
        ("bert", "a.txt", "a\n", b"a\0\n", "lines with a NUL"),
    ],
)
def test_a_broken_row_is_refused_with_its_line_or_on_request_counted(task, name, good, bad, cause, tmp_path):
    (tmp_path / name).write_bytes(good.encode() * 2 + bad + good.encode())
    with pytest.raises(tercet.TercetError, match=f"{name}, line {2 * good.count(chr(10)) + 1}"):
        read(task, tmp_path / name)
    found, skipped = read(task, tmp_path / name, skip_bad_rows=True)
    assert (len(found), skipped) == (3, {cause: 1})


@pytest.mark.parametrize("header", ["", "source\ttarget\n"])
def test_a_short_line_is_told_apart_from_a_column_that_the_file_lacks(header, tmp_path):
    path = tmp_path / "a.tsv"
    path.write_text(header + "good morning\t早上好\n" * 3 + "good night 晚安\n", "utf-8")
    with pytest.raises(tercet.TercetError, match=r"line [45]: .* The line is shorter than the first row"):
        read("seq2seq", path)
    with pytest.raises(tercet.TercetError, match=r"there is no column '3', only [^.]*\. The columns are"):
        read("seq2seq", path, columns="1,3")


def test_a_skipped_line_does_not_shift_aligned_files(tmp_path):
    (tmp_path / "a.en").write_bytes(b"one\n\0\nthree\n")
    options = {"train_target_file": write_lines(tmp_path / "a.de", ["eins", "zwei", "drei"]), "skip_bad_rows": True}
    assert read("seq2seq", tmp_path / "a.en", **options)[0] == [("one", "eins"), ("three", "drei")]


@pytest.mark.skipif(sys.platform != "linux", reason="measures memory through /proc")
@pytest.mark.slow
def test_a_line_past_the_limit_is_refused_without_being_held(tmp_path):
    (tmp_path / "bomb.txt.gz").write_bytes(gzip.compress(b"a" * 2**26, 1) * 64)  # one line of 4 GB
    program = f"""
import re, resource, tercet
size = int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
resource.setrlimit(resource.RLIMIT_AS, (size + 2**30, -1))
from tercet.cli.main import main
main(["data", "gpt", "--train_file", {str(tmp_path / "bomb.txt.gz")!r}])
"""
    result = run_python("-c", program, check=False)
    assert result.returncode == 2
    assert "line 1 is longer than the limit of 100 MB" in result.stderr


reusing_the_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0\n\ufeff"), min_size=1).map(str.strip).filter(bool)


@reusing_the_folder
@given(
    st.lists(st.tuples(TEXT, TEXT), min_size=1), st.sampled_from(["utf-8", "utf-16"]), st.sampled_from(["\n", "\r\n"])
)
def test_any_text_comes_back_as_written(tmp_path, pairs, encoding, end):
    def write(name, lines):
        (tmp_path / name).write_bytes("".join(line + end for line in lines).encode(encoding))
        return tmp_path / name

    sources, targets = (write(name, side) for name, side in zip("ab", zip(*pairs, strict=True), strict=True))
    assert read("seq2seq", sources, train_target_file=targets)[0] == pairs
    rows = [json.dumps({"source": one, "target": other}, ensure_ascii=False) for one, other in pairs]
    assert read("seq2seq", write("a.jsonl", rows))[0] == pairs
    assume(not any("\t" in text or ";" in text for pair in pairs for text in pair))
    quoted = [",".join('"' + text.replace('"', '""') + '"' for text in pair) for pair in pairs]
    assert read("seq2seq", write("a.csv", ["source,target", *quoted]))[0] == pairs


PIECES = [*'\t,;"\n\r {}[]:#\0', "O", "B-X", "1", "猫", "null", "sep=", "\\ud800", "-DOCSTART-"]
PIECES += [
    f'"{key}":' for key in ("text", "label", "tokens", "tags", "data", "question", "context", "answers", "messages")
]
KEYS = st.sampled_from(
    [piece[1:-2] for piece in PIECES[-9:]] + ["translation", "answer_start", "role", "content", "qas"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.sampled_from(["", "a", "O", "user"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=5),
)
CONTENTS = st.one_of(
    st.binary(max_size=40),
    st.lists(st.sampled_from(PIECES), max_size=30).map(lambda pieces: "".join(pieces).encode()),
    st.lists(st.dictionaries(KEYS, VALUES), max_size=3).map(lambda rows: "\n".join(map(json.dumps, rows)).encode()),
)


@settings(reusing_the_folder, max_examples=150)
@given(CONTENTS, st.booleans())
@pytest.mark.slow
def test_fuzzed_files_are_read_or_refused_and_never_crash(tmp_path, content, skip):
    for extension in ("txt", "tsv", "csv", "json", "jsonl"):
        (path := tmp_path / f"fuzz.{extension}").write_bytes(content)
        for task in ("seq2seq", "classify", "gpt", "bert", "qa", "tag"):
            try:
                assert len(read(task, path, skip_bad_rows=skip)[0]) <= len(content)
            except tercet.TercetError as error:
                assert path.name in str(error)


def test_the_data_command_shows_what_would_be_read(cli, tmp_path):
    rows = [f"sentence number {number}\t第{number}句" for number in range(10, 30)]
    odd = ["sentence number 10\t第10句", "hi\t" + "很" * 50, "nothing\t "]
    files = write_lines(tmp_path / "a.tsv", rows + odd), write_lines(tmp_path / "b.tsv", ["hi\t嗨", "new\t新"])
    run = cli("data", "seq2seq", "--train_file", files[0], "--validation_file", files[1])
    found = json.loads(run.out)
    assert (found["examples"], found["duplicates"], found["skipped"]) == (22, 1, {"pairs with one side empty": 1})
    assert found["first"][0] == ["sentence number 10", "第10句"]
    assert found["lengths"]["source"] == {"min": 2, "median": 18, "p99": 18, "max": 18}
    assert found["suspicious_length_ratios"] == {"count": 1, "first": [["hi", "很" * 50]]}
    assert found["validation"] == {"examples": 2, "also_in_training": 1}
    assert run.err.count("column 1 is the source") == run.err.count("the encoding is UTF-8") == 1
    assert "Reading" not in run.err  # a short pass draws no progress bar
    both = json.loads(cli("data", "seq2seq", "--train_file", *files).out)
    assert both["examples"] == 24
    assert json.loads(cli("data", "--train_file", files[1], "seq2seq").out)["examples"] == 2


def test_translate_reads_tables_too(cli, translator, tmp_path):
    (tmp_path / "a.xlsx").write_bytes(as_xlsx([["id", "Source"], [1, "dog."], [2, None], [3, "red cat."]]))
    assert cli("translate", translator.folder, "--input", tmp_path / "a.xlsx").out == "狗。\n\n红猫。\n"


def test_translate_and_evaluate_read_a_split_of_a_dataset(cli, translator, tmp_path):
    rows = datasets.Dataset.from_list([{"translation": {"en": "dog.", "zh": "狗。"}}])
    datasets.DatasetDict(test=rows).save_to_disk(tmp_path)
    assert cli("translate", translator.folder, "--dataset_name", tmp_path).out == "狗。\n"
    assert "Choose with --split: test" in cli("evaluate", translator.folder, "--dataset_name", tmp_path, status=2).err
    scores = json.loads(cli("evaluate", translator.folder, "--dataset_name", tmp_path, "--split", "test").out)
    assert scores["exact_match"] == 1


@pytest.mark.slow
def test_translate_answers_before_it_has_read_an_endless_input(translator):
    results = tercet.pipeline("translation", translator.folder)(
        read_sources(Source("", objects=lambda: repeat("dog.")))
    )
    assert next(results) == {"translation_text": "狗。"}


@pytest.mark.parametrize("streaming", [False, True])
def test_training_refuses_a_pipe_which_it_would_have_to_read_twice(streaming, cli, tmp_path):
    flags = "--train_file", "-", "--output_dir", tmp_path, "--max_steps", 1, "--streaming", streaming
    assert "can be read only once" in cli("train", "gpt", *flags, stdin="text", status=2).err
