"""A reading needs evidence. What holds no labelled data is refused, and the advice of a refusal works."""

import json
import random
import re
import shlex

import pytest
from helpers import SMALL, write_lines
from tables import CHINESE, ENGLISH, MOODS, THINGS, described, first, write_csv

import tercet
from tercet.data.readers.inputs import read_unlabelled
from tercet.data.sources.source import Source

SUGGESTION = re.compile(r"--(columns|label_columns|label_names) ('[^']*'|[^\s']+)$", re.MULTILINE)


def refusal(task, path, **options):
    with pytest.raises(tercet.TercetError) as caught:
        described(task, path, **options)
    return str(caught.value)


def suggestions(message):
    return [{flag: shlex.split(value)[0]} for flag, value in SUGGESTION.findall(message)]


def tickets(path, name, labels):
    rows = [[CHINESE[number % 24] + str(number), 1 + number % 5, label] for number, label in enumerate(labels)]
    return write_csv(path / "a.csv", [["内容", "评分", name], *rows])


@pytest.mark.parametrize("name", ["问题类型", "类别", "issue type"])
@pytest.mark.parametrize("labels", [["", "", "", "物流", "", "", "", "质量"] * 6, [""] * 1200 + ["物流", "质量"] * 6])
def test_a_few_labels_win_over_a_full_rating(name, labels, tmp_path):
    assert described("classify", tickets(tmp_path, name, labels))["labels"] == {"物流": 6, "质量": 6}


@pytest.mark.parametrize(("name", "labels"), [("结论", ["", "", "物流", "质量"]), ("问题类型", ["物流", "质量"] * 2)])
def test_a_rating_with_a_rival_is_asked_about(name, labels, tmp_path):
    offered = suggestions(refusal("classify", tickets(tmp_path, name, labels * 12)))
    assert offered == [{"columns": f"内容,{name}"}, {"columns": "内容,评分"}]


def test_the_first_labels_of_many_classes_are_no_second_text(tmp_path):
    topics = [f"{thing}_{other}" for thing in THINGS for other in THINGS][:29]
    labels = [label for topic in [*topics, topics[0]] for label in (topic, *[""] * 8)]
    rows = [[ENGLISH[row % 24] + f" It is number {row}.", 1 + row % 5, label] for row, label in enumerate(labels)]
    path = write_csv(tmp_path / "a.csv", [["Message", "Score", "Team"], *rows])
    for task in ("classify", "embed"):
        assert {"columns": "message,team"} in suggestions(refusal(task, path))


def test_an_empty_label_column_is_not_passed_over(tmp_path):
    assert "column 类别 has no labels yet" in refusal("classify", tickets(tmp_path, "类别", [""] * 30))


def test_objects_may_get_their_label_late(tmp_path):
    rows = [{"text": text, "stars": 1 + number % 5} for number, text in enumerate(ENGLISH * 45)]
    rows += [{"text": text, "stars": 3, "label": mood} for text, mood in zip(ENGLISH, MOODS, strict=True)]
    assert described("classify", write_lines(tmp_path / "a.jsonl", rows))["labels"] == {"good": 12, "bad": 12}


def write_documents(folder, count=24):
    for number, (text, mood) in enumerate(zip(ENGLISH[:count], MOODS, strict=False)):
        (folder / mood).mkdir(parents=True, exist_ok=True)
        (folder / mood / f"{number}.txt").write_text(f"{text}\nThat is all.\n")


def test_a_folder_for_each_label(tmp_path):
    for split, count in (("train", 24), ("dev", 4), ("test", 2)):
        write_documents(tmp_path / split, count)
    (tmp_path / "train/urls.txt").write_text("https://example.org/1\n")
    for folder in (tmp_path, tmp_path / "train"):
        found = described("classify", folder)
        assert found["records"][0] == {"text": f"{ENGLISH[1]}\nThat is all.", "label": "bad"}
        assert (found["labels"], sum(found["skipped"].values())) == ({"good": 12, "bad": 12}, 1)
    assert described("classify", tmp_path)["validation"]["examples"] == 4


def test_a_renamed_folder_is_a_new_label(tmp_path):
    write_documents(tmp_path / "data")
    for name in ("good", "great"):
        (tmp_path / "data/good").rename(tmp_path / "data" / name)
        options = {"output_dir": tmp_path / name, "config_overrides": SMALL, "max_steps": 1}
        tercet.train("classify", train_file=tmp_path / "data", **options)
        assert set(tercet.predict(tmp_path / name, ENGLISH[:1])[0]["scores"]) == {"bad", name}


@pytest.mark.parametrize("line", ["{} {}", "{}\t{}"])
def test_labelled_lines_in_subfolders_keep_their_own_labels(line, tmp_path):
    for year in ("2023", "2024"):
        (tmp_path / year).mkdir()
        write_lines(tmp_path / year / "a.txt", map(line.format, MOODS, ENGLISH))
    assert described("classify", tmp_path)["labels"] == {"good": 24, "bad": 24}


def test_aligned_texts_and_labels(tmp_path):
    for name, lines in (("seq.in", ENGLISH), ("label", MOODS), ("seq.out", ["O O O"] * 24)):
        write_lines(tmp_path / name, lines)
    assert first("classify", tmp_path) == {"text": ENGLISH[0], "label": "good"}
    write_lines(tmp_path / "label", MOODS[1:])
    assert "same number of lines" in refusal("classify", tmp_path)


@pytest.mark.parametrize(
    "wrap", [lambda text, cats: {"text": text, "cats": cats}, lambda text, cats: [text, {"cats": cats}]]
)
def test_spacys_cats(wrap, tmp_path):
    cats = [{"good": float(mood == "good"), "bad": float(mood == "bad")} for mood in MOODS]
    (path := tmp_path / "a.json").write_text(json.dumps(list(map(wrap, ENGLISH, cats))))
    assert first("classify", path) == {"text": ENGLISH[0], "label": "good"}
    cats[0]["bad"] = True
    path.write_text(json.dumps(list(map(wrap, ENGLISH, cats))))
    assert first("classify", path)["labels"] == ["good", "bad"]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["price#post", "post", "price"], {"price": 16, "post": 16}),
        (["C#|Go", "Go", "C#"], {"C#": 16, "Go": 16}),
        (["C#", "C", "F#"], {"C#": 8, "C": 8, "F#": 8}),
        (["FOOD#PRICE", "FOOD#TASTE", "DRINK#PRICE"], {"FOOD#PRICE": 8, "FOOD#TASTE": 8, "DRINK#PRICE": 8}),
    ],
)
def test_a_sign_divides_labels_that_also_occur_alone(labels, expected, tmp_path):
    path = write_csv(tmp_path / "a.csv", [["text", "label"], *zip(ENGLISH, labels * 8, strict=True)])
    assert described("classify", path)["labels"] == expected


def test_class_numbers_are_no_scores(tmp_path):
    def pairs(name, numbers):
        rows = zip(ENGLISH, CHINESE, numbers * 8, strict=True)
        return write_csv(tmp_path / "a.csv", [["sentence1", "sentence2", name], *rows])

    path = pairs("label", [0, 1, 2])
    answers = suggestions(refusal("embed", path, columns="1,2,3"))
    scores = [[record["score"] for record in described("embed", path, **answer)["records"][:3]] for answer in answers]
    assert scores == [[1, 0.5, 0], [0, 1, 2]]
    for name, numbers in (("score", [2, 1, 0]), ("label", [1, 0, 0]), ("label", [5, 0, 3])):
        assert first("embed", pairs(name, numbers))["score"] == numbers[0]


def test_questions_with_their_standard_question_are_pairs(tmp_path):
    standard = ["怎么申请退货", "保修期是多久"] * 12
    path = write_csv(tmp_path / "a.csv", [["用户问题", "标准问题"], *zip(CHINESE, standard, strict=True)])
    assert first("embed", path) == {"texts": [CHINESE[0], standard[0]]}


@pytest.mark.parametrize(
    ("rows", "count"),
    [
        ([["用户问题"], ["质保几年"], ["密码想换一个"]], 2),
        ([["Customer feedback"], ["nice room"], ["too loud"]], 2),
        ([["物流问题"], ["质量问题"], ["密码想换一个"]], 3),
        ([["A-1", "nice room"], *([number, text] for number, text in enumerate(ENGLISH[:4], start=2))], 5),
        ([["订单号", "评论内容"]], 0),
    ],
)
def test_headers_above_short_texts(rows, count, tmp_path):
    assert len(list(read_unlabelled(Source(write_csv(tmp_path / "a.csv", rows)), None))) == count


@pytest.mark.parametrize("task", ["classify", "embed", "seq2seq"])
def test_an_unusual_header_alone_is_no_example(task, tmp_path):
    assert "holds no examples" in refusal(task, write_csv(tmp_path / "a.csv", [["Bemerkung", "Urteil"]]))


def prose(draw):
    opening = draw.choice(["The", "My", "Our", "This", "A", "Yesterday the", "We said the", "Nobody knew the"])
    return f"{opening} {draw.choice(THINGS)} {draw.choice(['broke', 'came late', 'was, in short, fine'])}."


def clock(draw):
    return f"{draw.randrange(24):02}:{draw.randrange(60):02}:{draw.randrange(60):02}"


def level(draw):
    return draw.choice(["INFO", "INFO", "WARNING", "ERROR"])


LINES = {  # the extension, and a function that gives some lines
    "prose": ("txt", prose),
    "bare prose": (
        "txt",
        lambda draw: prose(draw).lower().rstrip(".").replace(",", "") + f" on day {draw.randrange(999)}",
    ),
    "chinese": ("txt", lambda draw: draw.choice(CHINESE) + draw.choice(CHINESE)),
    "markdown": ("md", lambda draw: draw.choice(["# ", "- ", "* ", "", "1. "]) + prose(draw)),
    "python": ("py", lambda draw: f"def {draw.choice(THINGS)}(x):\n    y = x + {draw.randrange(9)}\n    return y\n"),
    "script": ("js", lambda draw: f"{draw.choice(['let', 'int', 'float'])} {draw.choice(THINGS)} = {draw.random()};"),
    "yaml": ("yml", lambda draw: f"- intent: {draw.choice(THINGS)}\n  examples: |\n    - {prose(draw)}"),
    "flat yaml": ("yaml", lambda draw: f"name: {draw.choice(THINGS)}\nnote: {prose(draw)}"),
    "log": ("log", lambda draw: f"2024-03-0{draw.randint(1, 3)} {clock(draw)} {level(draw)} {prose(draw)}"),
    "levels": ("log", lambda draw: f"{level(draw)} {prose(draw)}"),
    "syslog": ("log", lambda draw: f"{draw.choice(['Jan', 'Feb'])} 12 {clock(draw)} host cron: {prose(draw)}"),
    "log table": ("log", lambda draw: f"{clock(draw)} | {level(draw)} | {prose(draw)}"),
    "numbers": ("csv", lambda draw: f"{draw.random():.3f},{draw.randrange(500)},{draw.randrange(2)}"),
    "accounts": ("csv", lambda draw: f"2024-01-{draw.randint(10, 28)},{draw.random():.2f},{draw.choice(THINGS)}"),
    "orders": ("tsv", lambda draw: f"A{draw.randrange(10**7)}\t{draw.choice(THINGS[:3])}\t{draw.choice(MOODS)}"),
    "readings": ("jsonl", lambda draw: json.dumps({"id": draw.randrange(999), "value": draw.random(), "label": "ok"})),
}


@pytest.mark.parametrize("task", ["classify", "tag", "qa", "seq2seq"])
@pytest.mark.parametrize("kind", LINES)
def test_files_without_labelled_data_are_refused(task, kind, tmp_path):
    draw = random.Random(kind)
    extension, lines = LINES[kind]
    for count in (8, 30, 120):
        path = tmp_path / f"a.{draw.choice([extension, 'txt'])}"
        path.write_text("".join(f"{lines(draw)}\n" for _ in range(count)), "utf-8")
        for options in suggestions(refusal(task, path)):
            assert described(task, path, **options)["examples"]


FIELDS = {
    "english": lambda row: ENGLISH[row],
    "chinese": lambda row: CHINESE[row],
    "asked": lambda row: f"What about the {THINGS[row // 4]} number {row}?",
    "thing": lambda row: THINGS[row // 4],
    "mood": lambda row: MOODS[row],
    "flag": lambda row: row % 2,
    "other flag": lambda row: row // 3 % 2,
    "amount": lambda row: row * 1.7,
    "day": lambda row: f"2024-01-{row + 1:02}",
    "empty": lambda row: "",
    "words": lambda row: ENGLISH[row].split(),
    "tags": lambda row: ["O", "B-THING", *["O"] * (len(ENGLISH[row].split()) - 2)],
    "object": lambda row: {"body": ENGLISH[row], "kind": MOODS[row]},
    "objects": lambda row: [{"parts": [ENGLISH[row]], "rank": row}],
}
NAMES = ["alpha", "Field B", "备注甲", "a,b", "it's", "-x", "x.y", "p+q", "Spalte"]


@pytest.mark.parametrize("task", ["classify", "embed", "tag", "qa", "seq2seq", "bert", "gpt"])
def test_every_suggested_line_runs(task, tmp_path):
    draw = random.Random(task)
    followed = 0
    for _ in range(30):
        fields = dict(zip(draw.sample(NAMES, 5), draw.sample(list(FIELDS.values()), draw.randint(2, 5)), strict=False))
        rows = [{name: make(row) for name, make in fields.items()} for row in range(24)]
        if draw.random() < 0.5:
            path = write_lines(tmp_path / "a.jsonl", rows)
        else:
            path = write_csv(tmp_path / "a.csv", [list(fields), *(row.values() for row in rows)])
        try:
            described(task, path)
        except tercet.TercetError as error:
            for line in re.findall(r"--(?:label_)?columns \S.*$", str(error), re.MULTILINE):
                flag, value, *more = shlex.split(line) if line.count("'") != 1 else (line, "", "")
                if not more:
                    assert described(task, path, **{flag[2:]: value})["examples"], error
                    followed += 1
    assert followed
