"""Dialogues as other tools export them: marks on replies, preferences, tools, parts and trees."""

import json
import shlex

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import write_lines
from tables import CHINESE, ENGLISH, described, first, write_csv

import tercet
from tercet.data.readers.running_text import read_all_texts
from tercet.data.sources.source import Source

SYSTEM, ASK, GOOD, BAD = "You work in a shop.", "Do you sell a kettle?", "Yes, it is upstairs.", "Look for it yourself."


def said(role, content, **fields):
    return {"role": role, "content": content, **fields}


def parts(text, kind="text"):
    return [{"type": kind, "text": text[:5]}, {"type": kind, "text": text[5:]}]


def read(tmp_path, *rows, **options):
    return described("gpt", write_lines(tmp_path / "a.json", [list(rows)]), **options)


USER, REPLY, RUDE = said("user", ASK), said("assistant", GOOD), said("assistant", BAD)
HUMAN, GPT = {"from": "human", "value": ASK}, {"from": "gpt", "value": GOOD}
EXCHANGES = {
    "parts": {"messages": [said("user", parts(ASK, "input_text")), said("assistant", parts(GOOD))]},
    "pairs": {"category": "Advice", "conversation": [{"human": ASK, "assistant": GOOD}], "dataset": "shop"},
    "Claude": {"name": "Kettles", "chat_messages": [{"sender": "human", "text": ASK, "files": []}, REPLY]},
    "TRL, texts": {"prompt": ASK, "rejected": BAD, "chosen": GOOD},
    "TRL, messages": {"prompt": [USER], "chosen": [REPLY], "rejected": [RUDE]},
    "TRL, no prompt": {"rejected": [USER, RUDE], "chosen": [USER, REPLY]},
    "TRL, completion": {"prompt": [USER], "completion": [REPLY], "label": True},
    "UltraFeedback": {"prompt": ASK, "chosen": [USER, REPLY], "rejected": [USER, RUDE], "messages": [USER, REPLY]},
    "LLaMA-Factory": {"conversations": [HUMAN], "chosen": GPT, "rejected": GPT | {"value": BAD}},
    "Alpaca": {"instruction": ASK, "input": "", "chosen": GOOD, "rejected": BAD},
    "hh-rlhf": {name: f"\n\nHuman: {ASK}\n\nAssistant: {text}" for name, text in (("chosen", GOOD), ("rejected", BAD))},
    "OpenAI": {"input": {"messages": [USER]}, "preferred_output": [REPLY], "non_preferred_output": [RUDE]},
    "a reply beside the messages": {"messages": [USER], "response": GOOD},
    "a bare list": [USER, REPLY],
    "ChatGPT": {
        "title": "Kettles",
        "current_node": "3",
        "mapping": {
            str(key): {"parent": parent, "message": {"author": {"role": role}, "content": {"parts": [text]}}}
            for key, (parent, role, text) in enumerate(
                [(None, "system", ""), ("0", "user", ASK), ("1", "assistant", BAD), ("1", "assistant", GOOD)]
            )
        },
    },
}
WITH_SYSTEM = {
    "a column": {"id": "r1", "system_prompt": SYSTEM, "question": ASK, "response": GOOD},
    "Anthropic": {"system": parts(SYSTEM), "messages": [USER, REPLY]},
    "twice": {"system": SYSTEM, "messages": [said("developer", SYSTEM), USER, REPLY]},
    "XTuner": {"conversation": [{"system": SYSTEM, "input": ASK, "output": GOOD}]},
    "Gemini": {
        "systemInstruction": {"parts": [{"text": SYSTEM}]},
        "contents": [{"role": "user", "parts": [{"text": ASK}]}, {"role": "model", "parts": [{"text": GOOD}]}],
    },
    "MOSS": {
        "meta_instruction": SYSTEM,
        "chat": {
            "turn_1": {
                "Human": f"<|Human|>: {ASK}<eoh>\n",
                "Commands": "<|Commands|>: None<eoc>\n",
                "MOSS": f"<|MOSS|>: {GOOD}<eom>\n",
            }
        },
    },
}


@pytest.mark.parametrize("dialogues", [None, True])
@pytest.mark.parametrize("name", [*EXCHANGES, *WITH_SYSTEM])
def test_each_layout_gives_the_same_messages(name, dialogues, tmp_path):
    opening = [said("system", SYSTEM)] if name in WITH_SYSTEM else []
    found = read(tmp_path, (EXCHANGES | WITH_SYSTEM)[name], dialogues=dialogues)
    assert found["records"] == [{"messages": [*opening, USER, REPLY]}]


@pytest.mark.parametrize("history", [[["Hi", "Hello"]], [said("user", "Hi"), said("assistant", "Hello")]])
def test_a_sheet_may_hold_the_history_as_json_and_a_context(history, tmp_path):
    rows = [["question", "context", "answer", "history"], [ASK, "We sell kettles.", GOOD, json.dumps(history)]]
    messages = first("gpt", write_csv(tmp_path / "a.csv", rows), 1)["messages"]
    assert [message["content"] for message in messages] == ["Hi", "Hello", f"{ASK}\nWe sell kettles.", GOOD]


FUNCTION = {"name": "stock", "description": "Counts", "parameters": {"type": "object"}}
ARGUMENTS = {"item": "壶", "litres": 1.5}
TOOLS = [{"type": "function", "function": FUNCTION}]
CALL = {"name": "stock", "arguments": json.dumps(ARGUMENTS)}
WITH_TOOLS = {
    "OpenAI": {
        "messages": [
            USER,
            said("assistant", None, tool_calls=[{"function": CALL}]),
            said("tool", '{"left": 3}'),
            REPLY,
        ],
        "tools": TOOLS,
    },
    "OpenAI's functions": {
        "messages": [USER, {"role": "assistant", "function_call": CALL}, said("function", {"left": 3}), REPLY],
        "functions": [FUNCTION],
    },
    "Anthropic": {
        "messages": [
            USER,
            said("assistant", [{"type": "tool_use", "name": "stock", "input": ARGUMENTS}]),
            said("user", [{"type": "tool_result", "content": parts('{"left": 3}')}]),
            REPLY,
        ],
        "tools": [{"name": "stock", "description": "Counts", "input_schema": {"type": "object"}}],
    },
    "Gemini": {
        "contents": [
            USER,
            {"role": "model", "parts": [{"functionCall": {"name": "stock", "args": ARGUMENTS}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "stock", "response": {"left": 3}}}]},
            REPLY,
        ],
        "tools": [{"functionDeclarations": [FUNCTION]}],
    },
    "LLaMA-Factory": {
        "conversations": [
            HUMAN,
            {"from": "function_call", "value": json.dumps({"name": "stock", "arguments": ARGUMENTS})},
            {"from": "observation", "value": '{"left": 3}'},
            GPT,
        ],
        "tools": json.dumps([FUNCTION]),
    },
}


def calling(name, arguments):
    return said("assistant", "", tool_calls=[{"type": "function", "function": {"name": name, "arguments": arguments}}])


@pytest.mark.parametrize("name", WITH_TOOLS)
def test_each_layout_gives_the_same_tools_calls_and_results(name, tmp_path):
    messages = [USER, calling("stock", ARGUMENTS), said("tool", '{"left": 3}'), REPLY]
    assert read(tmp_path, WITH_TOOLS[name])["records"] == [{"messages": messages, "tools": TOOLS}]


def test_a_call_in_parquet_does_not_get_the_arguments_of_other_tools(tmp_path):
    rows = [{"messages": [USER, calling("stock", {"item": "pan"})]}, {"messages": [USER, calling("open", {"day": 2})]}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert described("gpt", tmp_path / "a.parquet")["records"] == rows


def test_tools_that_the_system_message_spells_out_are_not_given_twice(tmp_path):
    messages = [said("system", f"<tools>{TOOLS}</tools>"), USER, REPLY]
    assert read(tmp_path, {"messages": messages, "tools": TOOLS})["records"] == [{"messages": messages}]


@pytest.mark.parametrize("task", ["gpt", "seq2seq"])
@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("label", True, False),
        ("kto_tag", "True", "False"),
        ("is_best", 1, 0),
        ("rating", 1.0, -1.0),
        ("feedback", None, "thumbs down"),
        ("rejected", False, True),
        ("weight", 1, 0),
    ],
)
def test_a_row_that_is_marked_as_bad_is_counted_and_not_learnt(task, name, good, bad, tmp_path):
    rows = [{"prompt": ASK, "completion": BAD, name: bad}, {"prompt": ASK, "completion": GOOD, name: good}]
    found = described(task, write_lines(tmp_path / "a.jsonl", rows))
    assert found["first"] == [[ASK, GOOD]]
    assert list(found["skipped"].values()) == [1]


def test_a_label_that_may_be_a_class_is_not_obeyed_if_the_columns_are_named(tmp_path):
    rows = [{"prompt": ASK, "completion": text, "label": label} for label, text in enumerate((BAD, GOOD))]
    assert read(tmp_path, *rows)["examples"] == 1
    assert read(tmp_path, *rows, columns="prompt,completion", dialogues=True)["examples"] == 2


def test_what_is_not_read_is_named(tmp_path, capsys):
    rows = [{"messages": [USER, REPLY | {"latency": 2}], "label": label, "score": 4} for label in ("pans", "pots")]
    assert read(tmp_path, *rows)["examples"] == 2
    told = capsys.readouterr().err
    assert "not used: label, score" in told
    assert "template reads it: latency" in told


@pytest.mark.parametrize("mark", [{"weight": 0.0}, {"train": False}, {"loss": False}, {"masked": True}, {"rating": -1}])
def test_a_reply_that_is_marked_stays_as_context(mark, tmp_path):
    found = read(tmp_path, {"messages": [USER, RUDE | mark, USER, REPLY]}, {"messages": [USER, RUDE | mark]})
    assert found["records"] == [{"messages": [USER, RUDE | {"weight": 0}, USER, REPLY]}]
    assert found["skipped"] == {"dialogues without a reply to learn": 1}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"messages": [said("user", [{"type": "image_url", "image_url": {"url": "a.png"}}]), REPLY]}, "only text"),
        ({"contents": [{"role": "user", "parts": [{"fileData": {"fileUri": "a.png"}}]}, REPLY]}, "only text"),
        ({"conversations": [HUMAN, GPT], "image": "a.png"}, "only text"),
        ({"messages": [USER, REPLY | {"weight": 0.5}]}, "must be 0 or 1"),
        ({"messages": [USER, calling("stock", "{broken")]}, "must be a JSON object"),
        ({"messages": [USER, REPLY], "tools": "[{broken"}, "definitions of tools"),
        ({"messages": [USER, said("narrator", GOOD)]}, "needs a `role`"),
        ({"messages": [USER, {"role": "assistant"}]}, "needs a `content`"),
    ],
)
def test_what_cannot_be_learnt_is_refused_with_its_place(row, cause, tmp_path):
    with pytest.raises(tercet.TercetError, match=f"a.json, item 1: .*{cause}"):
        read(tmp_path, row)


def suggested(task, path):
    with pytest.raises(tercet.TercetError) as refusal:
        described(task, path)
    return [shlex.split(line)[1] for line in str(refusal.value).splitlines() if line.startswith("  --columns")]


def test_of_two_columns_of_messages_the_user_chooses(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [{"side_a": [USER, RUDE], "side_b": [USER, REPLY], "winner": "b"}])
    assert [described("gpt", path, columns=name)["first"] for name in suggested("gpt", path)] == [
        [[ASK, BAD]],
        [[ASK, GOOD]],
    ]


@pytest.mark.parametrize("task", ["bert", "gpt"])
def test_a_short_column_is_not_learnt_in_place_of_a_longer_text_inside_another(task, tmp_path):
    rows = [{"note": text, "pages": [{"words": f"{text} {text}"}]} for text in ENGLISH]
    assert suggested(task, write_lines(tmp_path / "a.jsonl", rows)) == ["pages.words", "note"]


@pytest.mark.parametrize("is_flat", [False, True])
def test_of_openassistants_trees_the_best_replies_are_learnt_once(is_flat, tmp_path):
    def node(role, text, *replies, **fields):
        return {"message_id": text, "text": text, "role": role, "replies": list(replies), **fields}

    def flatten(one, parent=None):
        replies = one.pop("replies")
        return [one | {"parent_id": parent}, *(row for reply in replies for row in flatten(reply, one["text"]))]

    further = [node("prompter", f"And {thing}?", node("assistant", f"No {thing}.")) for thing in ("pans", "pots")]
    replies = [node("assistant", BAD, rank=1), node("assistant", "Spam", deleted=True, rank=0)]
    root = node("prompter", ASK, *replies, node("assistant", GOOD, *further, rank=0))
    found = read(tmp_path, *(flatten(root) if is_flat else [{"prompt": root}]))
    assert [record["messages"] for record in found["records"]] == [
        [USER, REPLY, said("user", "And pans?"), said("assistant", "No pans.")],
        [USER, REPLY | {"weight": 0}, said("user", "And pots?"), said("assistant", "No pots.")],
    ]
    assert list(found["skipped"].values()) == [2]


def test_a_log_with_a_message_on_each_row_is_joined_into_dialogues(tmp_path):
    rows = [[7, 2, "agent", GOOD], [8, 1, "customer", ENGLISH[0]], [7, 1, "customer", ASK], [8, 2, "agent", CHINESE[0]]]
    path = write_csv(tmp_path / "a.csv", [["Session ID", "turn", "role", "text"], *rows])
    assert described("gpt", path)["first"] == [[ASK, GOOD], [ENGLISH[0], CHINESE[0]]]


def test_a_tokenizer_learns_from_a_path_into_the_messages(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [{"messages": [USER, REPLY]}])
    assert list(read_all_texts(Source(str(path), columns=["messages.content"]))) == [ASK, GOOD]


TIMES = [f"2024-03-01 10:{minute:02}:00" for minute in range(24)]
NO_PAIRS = {
    "a.log": [
        f"{time}\t{('INFO', 'WARN')[n % 2]}\t{text}" for n, (time, text) in enumerate(zip(TIMES, ENGLISH, strict=True))
    ],
    "b.log": [f"{time}\t{text}" for time, text in zip(TIMES, ENGLISH, strict=True)],
    "a.go": [line for n in range(12) for line in (f"func f{n}() {{", f"\tx := g({n})", f"\treturn x + {n}", "}")],
    "a.csv": ["height,mass", *(f"{150 + n * 7 % 40},{50 + n * 11 % 30}" for n in range(24))],
    "b.csv": ["colour,size", *(f"{('red', 'blue', 'green')[n % 3]},{('big', 'small')[n % 2]}" for n in range(24))],
}


@pytest.mark.parametrize("name", NO_PAIRS)
def test_a_file_without_pairs_is_not_read_as_pairs(name, tmp_path):
    with pytest.raises(tercet.TercetError, match="expected a source and a target"):
        described("seq2seq", write_lines(tmp_path / name, NO_PAIRS[name]))


def test_numbered_texts_with_labels_are_no_series(tmp_path):
    rows = [["id", "text", "label"], *([n, text, n % 2] for n, text in enumerate(ENGLISH))]
    with pytest.raises(tercet.TercetError, match="expected a series"):
        described("forecast", write_csv(tmp_path / "a.csv", rows))
