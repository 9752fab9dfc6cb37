"""Dialogues, pairs, questions, running text and series, in the layouts of public datasets and of other tools."""

import json
import zipfile

import pytest
from helpers import write_lines
from tables import CHINESE, ENGLISH, described, first, write_csv

import tercet

PAIRS = list(zip(ENGLISH, CHINESE, strict=True))
EXCHANGE = [{"role": "user", "content": ENGLISH[0]}, {"role": "assistant", "content": CHINESE[0]}]
CHATS = {
    "ShareGPT": lambda ask, reply: {
        "id": f"talk_{len(ask)}",
        "conversations": [{"from": "human", "value": ask}, {"from": "gpt", "value": reply}],
    },
    "Alpaca": lambda ask, reply: {"instruction": ask, "input": "", "output": reply},
    "completion": lambda ask, reply: {"completion": reply, "prompt": ask},
    "Chinese names": lambda ask, reply: {"问题": ask, "回答": reply},
}


@pytest.mark.parametrize("name", CHATS)
def test_dialogues(name, tmp_path):
    assert first("gpt", write_lines(tmp_path / "a.jsonl", [CHATS[name](*pair) for pair in PAIRS])) == {
        "messages": EXCHANGE
    }


def test_alpacas_input_system_and_history_are_part_of_the_prompt(tmp_path):
    row = {
        "instruction": "Translate.",
        "input": "cat",
        "output": "猫",
        "system": "Be brief.",
        "history": [["Hi", "嗨"]],
    }
    path = write_lines(tmp_path / "a.jsonl", [row])
    contents = [message["content"] for message in first("gpt", path, 1)["messages"]]
    assert contents == ["Be brief.", "Hi", "嗨", "Translate.\ncat", "猫"]
    assert first("seq2seq", path, 1) == {"source": "Translate.\ncat", "target": "猫"}


def test_a_sheet_is_a_dialogue_if_it_asks_or_if_the_user_says_so(tmp_path):
    asking = write_csv(tmp_path / "a.csv", [["客服", "顾客"], *([text, text[:-1] + "吗？"] for text in CHINESE)])
    assert [message["content"] for message in first("gpt", asking)["messages"]] == ["这个雨伞很结实吗？", CHINESE[0]]
    telling = write_csv(tmp_path / "b.csv", PAIRS)
    with pytest.raises(tercet.TercetError, match="--dialogues"):
        described("gpt", telling)
    assert first("gpt", telling, dialogues=True) == {"messages": EXCHANGE}
    assert first("gpt", telling, columns="1")["text"] == ENGLISH[0]


TMX = '<?xml version="1.0"?><tmx version="1.4"><header srclang="en"/><body>{}</body></tmx>'
TMX_UNIT = '<tu><tuv xml:lang="zh-CN"><seg>{1}</seg></tuv><tuv xml:lang="en"><seg>{0}</seg></tuv></tu>'
XLIFF = (
    '<?xml version="1.0"?><xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">'
    '<file source-language="en" target-language="zh" original="a" datatype="plaintext"><body>{}</body></file></xliff>'
)
XLIFF_UNIT = '<trans-unit id="1"><source>{0}</source><target>{1}</target></trans-unit>'
PO = 'msgid ""\nmsgstr ""\n"Language: zh_CN\\n"\n\n{}#, fuzzy\nmsgid "Unsure."\nmsgstr "也许。"\n'
PO_UNIT = 'msgid "{0}"\nmsgstr "{1}"\n\n'


@pytest.mark.parametrize(
    ("name", "file", "unit"), [("a.tmx", TMX, TMX_UNIT), ("a.xlf", XLIFF, XLIFF_UNIT), ("a.po", PO, PO_UNIT)]
)
def test_translation_memories(name, file, unit, tmp_path):
    path = write_lines(tmp_path / name, [file.format("".join(unit.format(*pair) for pair in PAIRS))])
    assert first("seq2seq", path) == {"source": ENGLISH[0], "target": CHINESE[0]}
    assert first("seq2seq", path, source_lang="zh", target_lang="en")["source"] == CHINESE[0]
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes().replace(b"\n", b"\r\n", 20))
    assert described("seq2seq", path)["examples"] == 24


def test_subtitles_are_paired_by_their_times(tmp_path):
    def write(name, cues):
        lines = [f"{n}\n00:00:{2 * n:02},000 --> 00:00:{2 * n + 1:02},500\n{text}\n" for n, text in cues]
        return write_lines(tmp_path / name, lines)

    english, chinese = write("en.srt", enumerate(ENGLISH)), write("zh.srt", list(enumerate(CHINESE))[1:])
    assert first("seq2seq", english, 23, train_target_file=chinese) == {"source": ENGLISH[1], "target": CHINESE[1]}
    with pytest.raises(tercet.TercetError, match="subtitles in one language"):
        described("seq2seq", english)


QUESTION = {"question": "林小禾去了哪里？", "context": "林小禾昨天去了苏州。", "answer": "苏州"}


def test_questions(tmp_path):
    question, context, answer = QUESTION.values()
    original = {"context_id": "T0", "context_text": context, "qas": [{"query_text": question, "answers": [answer]}]}
    assert first("qa", write_lines(tmp_path / "a.json", [[original]]), 1) == QUESTION
    as_printed = "{'text': array(['苏州'], dtype=object), 'answer_start': array([7], dtype=int32)}"
    rows = [["context", "question", "answers"], [context, question, as_printed]]
    assert first("qa", write_csv(tmp_path / "a.csv", rows), 1) == QUESTION
    unnamed = write_lines(tmp_path / "b.jsonl", [{"x": answer, "y": context, "z": question}])
    assert first("qa", unnamed, 1) == first("qa", unnamed, 1, columns="z,y,x") == QUESTION
    assert first("qa", unnamed, 1, columns="x,y,x")["question"] == answer


def test_running_text(tmp_path):
    articles = [
        f'<doc id="{n}" url="u" title="雨伞">\n雨伞\n\n{text}\n{text}\n\n</doc>' for n, text in enumerate(CHINESE)
    ]
    assert first("bert", write_lines(tmp_path / "wiki_00", articles), 48) == {"text": CHINESE[0]}
    objects = [json.dumps({"id": "1", "title": "雨伞", "text": text}) for text in CHINESE]
    assert first("bert", write_lines(tmp_path / "wiki_01", objects)) == {"text": CHINESE[0]}
    poems = [{"author": "林小禾", "verses": [text, "明日再来看。"]} for text in CHINESE]
    assert first("gpt", write_lines(tmp_path / "a.json", [poems])) == {"text": f"{CHINESE[0]}\n明日再来看。"}
    assert first("bert", write_lines(tmp_path / "b.json", [CHINESE])) == {"text": CHINESE[0]}


def test_a_time_in_several_columns(tmp_path):
    rows = [[hour + 1, 2021, 3, 1 + hour // 24, hour % 24, 40 + hour % 7] for hour in range(48)]
    found = described(
        "forecast", write_csv(tmp_path / "a.csv", [["No", "year", "month", "day", "hour", "dust"], *rows])
    )
    assert found["records"][1] == {"time": "2021-03-01 01:00:00", "dust": 41}


@pytest.mark.parametrize(("values", "second"), [(["950", "1.020", "980"], 1020), (["2", "1.020", "1.125"], 1.02)])
def test_a_dot_divides_thousands_where_the_other_values_show_that(values, second, tmp_path):
    path = write_csv(
        tmp_path / "a.csv", [["date", "sales"], *((f"2020-01-0{n + 1}", v) for n, v in enumerate(values))], ";"
    )
    assert described("forecast", path)["records"][1]["sales"] == second


@pytest.mark.parametrize("task", ["classify", "bert", "tag"])
def test_a_format_that_is_not_read_is_named(task, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.txt", "text")
    (tmp_path / "a.pdf").write_bytes(b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n")
    write_lines(tmp_path / "a.xml", ['<?xml version="1.0"?>', "<a>text</a>"])
    for name, kind in (("a.zip", "a ZIP archive"), ("a.pdf", "a PDF"), ("a.xml", "XML")):
        with pytest.raises(tercet.TercetError, match=f"{name} is {kind}"):
            described(task, tmp_path / name)
