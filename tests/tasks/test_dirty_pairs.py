"""What a translator's run finds in its pairs, and what it makes of them."""

import json
import random
import re
from types import SimpleNamespace

import pytest
from helpers import WORDS, corpus, prepared_run, write_lines

import tercet
from tercet.options.groups import LIMITS
from tercet.tasks.translation.augmentation import WordLinker, add_run_ons, augment
from tercet.tasks.translation.reader import Pair
from tercet.tasks.translation.task import facts_of
from tercet.training.checkpoints.migrate import migrate
from tercet.training.setup.request import merge_resumed, parse_request
from tercet.translation.chinese_scripts import in_script, script_of
from tercet.translation.text.placeholders import PLACEHOLDER_TOKENS, WORD_TOKENS

PEOPLE = {"My mother": "我的妈妈", "The teacher": "这个老师", "Our neighbour": "我们的邻居", "That student": "那个学生"}
DEEDS = {"is reading a book": "在读书", "is buying some eggs": "在买鸡蛋", "is watching television": "在看电视"}
PLACES = {"in the library": "图书馆里", "near the station": "车站旁边", "with the children": "和孩子们一起"}
CLEAN = [
    Pair(f"{who} {what} {where}.", f"{PEOPLE[who]}{PLACES[where]}{DEEDS[what]}。")
    for who in PEOPLE
    for what in DEEDS
    for where in PLACES
]
DIRTY = {
    "untranslated": [Pair("Please close the door.", "Please close the door.")],
    "wrong_language": [
        Pair("我们明天去学校看书。", "We will go to school to read."),
        Pair(
            "Die Kinder spielen heute mit ihrem Hund im Garten hinter dem Haus.", "孩子们今天在房子后面的花园里和狗玩。"
        ),
        Pair("Thank you very much.", "どうもありがとうございます。"),
    ],
    "length_mismatch": [Pair("Yes.", CLEAN[0].target * 3)],
}
TINY = {"config_overrides": "hidden_size=16,num_attention_heads=2,encoder_layers=1,decoder_layers=1", "max_steps": 1}


def pairs_file(folder, pairs):
    return write_lines(folder / "pairs.tsv", map("\t".join, pairs))


@pytest.fixture
def dirty_file(tmp_path):
    return pairs_file(tmp_path, [*CLEAN, *(pair for pairs in DIRTY.values() for pair in pairs)])


def test_dirty_pairs_are_reported_and_left_out_only_on_request(dirty_file, cli):
    found = tercet.describe_data("seq2seq", train_file=dirty_file)
    assert found["examples"] == len(CLEAN) + 5
    assert found["languages"] == ["en", "zh"]
    assert {fault: list(map(tuple, found["dirty_pairs"][fault]["first"])) for fault in DIRTY} == DIRTY
    cleaned = json.loads(cli("data", "seq2seq", "--train_file", dirty_file, "--clean").out)
    assert cleaned["examples"] == len(CLEAN)
    assert sorted(cleaned["skipped"].values()) == [1, 1, 3]


def test_a_run_reports_them_too(dirty_file, tmp_path, caplog):
    validation = [[f"Yes. {source}", f"是的。{target}"] for source, target in CLEAN[:2]]
    options = {"train_file": dirty_file, "validation_file": validation, **TINY}
    assert tercet.train("seq2seq", output_dir=tmp_path / "all", **options)["train_examples"] == len(CLEAN) + 5
    assert "3 pairs with a side in the wrong language" in caplog.text
    metrics = tercet.train("seq2seq", output_dir=tmp_path / "clean", clean=True, **options)
    assert (metrics["train_examples"], sum(metrics["skipped"].values())) == (len(CLEAN), 5)


def test_a_corpus_of_corrections_keeps_its_unchanged_pairs(tmp_path):
    pairs = [Pair(source.replace(" is ", " are ", number % 2), source) for number, (source, _) in enumerate(CLEAN)]
    assert tercet.describe_data("seq2seq", train_file=pairs_file(tmp_path, pairs), clean=True)["examples"] == len(pairs)


@pytest.mark.parametrize(
    ("text", "script", "simplified", "traditional"),
    [
        ("我们的头发很干净", "simplified", "我们的头发很干净", "我們的頭髮很乾淨"),
        ("他看著我們", "traditional", "他看着我们", "他看著我們"),
        ("我们說话", "traditional", "我们说话", "我們說話"),
        ("皇后走了一公里", None, "皇后走了一公里", "皇后走了一公里"),
        ("私は東京の学生です", None, "私は東京の学生です", "私は東京の学生です"),
    ],
)
def test_scripts(text, script, simplified, traditional):
    assert (script_of(text), in_script(text, "simplified"), in_script(text, "traditional")) == (
        script,
        simplified,
        traditional,
    )


def test_a_mixed_corpus_is_reported_and_can_be_given_one_script(tmp_path, caplog):
    mixed = [Pair(in_script(zh, "traditional") if number % 2 else zh, en) for number, (en, zh) in enumerate(CLEAN)]
    path = pairs_file(tmp_path, mixed)
    assert tercet.describe_data("seq2seq", train_file=path)["chinese_scripts"] == {
        "source": {"simplified": 18, "traditional": 18}
    }
    prepared_run("seq2seq", train_file=path, output_dir=tmp_path / "mixed", **TINY)
    assert "--chinese_script" in caplog.text
    metrics = tercet.train("seq2seq", train_file=path, output_dir=tmp_path / "one", chinese_script="simplified", **TINY)
    assert metrics["repaired"] == {"pairs that were converted to simplified Chinese": 18}
    assert "們" not in (tmp_path / "one/tokenizer.json").read_text("utf-8")
    tercet.translate(tmp_path / "one", ["我們的鄰居", "我们的邻居"], suspects=tmp_path / "doubts.jsonl")
    first, second = map(json.loads, (tmp_path / "doubts.jsonl").read_text("utf-8").splitlines())
    assert (first["doubts"], first["translation"]) == (second["doubts"], second["translation"])


@pytest.mark.slow
def test_a_clean_corpus_loses_next_to_nothing():
    files = {"train_file": corpus("multi30k/val.en.gz"), "train_target_file": corpus("multi30k/val.de.gz")}
    assert tercet.describe_data("seq2seq", clean=True, **files)["examples"] >= 1010


def test_the_recorded_facts_follow_the_data():
    assert (facts_of(CLEAN).translation_unit, facts_of(CLEAN).protect_placeholders) == ("sentence", True)
    paragraphs = [Pair(f"{source} {source}", target * 2) for source, target in CLEAN]
    assert facts_of(paragraphs).translation_unit == "paragraph"
    sums = [Pair(f"{number}+1", str(number + 1)) for number in range(50)]
    without_tags = [Pair(f"<p>{source}</p>", source) for source, _ in CLEAN]
    assert not facts_of(sums).protect_placeholders
    assert not facts_of(without_tags).protect_placeholders


def test_placeholder_tokens_go_to_the_words_that_translate_each_other():
    generator = random.Random(0)
    phrases = [generator.sample(WORDS, 4) for _ in range(400)]
    pairs = [Pair(" ".join(words), " ".join(word.upper() for word in words)) for words in phrases]
    changed = [new for new, old in zip(augment(pairs), pairs, strict=True) if new != old]
    assert 30 < len(changed) < 90
    assert all(source.upper() == target for source, target in changed)
    assert augment(pairs) == augment(pairs)

    backwards = [Pair(source, " ".join(target.split()[::-1])) for source, target in pairs]
    for source, target in augment(backwards):
        assert sorted(re.findall(f"[{PLACEHOLDER_TOKENS}]", source)) == sorted(
            re.findall(f"[{PLACEHOLDER_TOKENS}]", target)
        )
        assert sorted(re.findall("[a-z]+", source)) == sorted(re.findall("[a-z]+", target.lower()))


def test_words_are_linked_by_the_pairs_that_have_them_however_often_they_repeat():
    pairs = [("The cat", "猫"), ("a CAT!", "是猫"), ("cat, cat", "猫，猫"), ("dog dog dog", "狗，狗，狗"), ("?", "猫")]
    linker = WordLinker(pairs)
    assert linker.links(1) == [((2, 5), (1, 2))]
    assert linker.links(3) == linker.links(4) == []
    assert WordLinker([("?", "!")] * 3).links(0) == []


def test_a_few_pairs_run_on_into_the_next_without_a_full_stop():
    pairs = [Pair(f"Cat {number}.", f"猫{number}。") for number in range(1000)] + [Pair("x" * 20, "字" * 20)]
    changed = {row: new for row, new in enumerate(add_run_ons(pairs, pairs)) if new != pairs[row]}
    assert 20 < len(changed) < 60
    assert all(new == (f"Cat {row} Cat {row + 1}.", f"猫{row}。猫{row + 1}。") for row, new in changed.items())
    assert add_run_ons(pairs[100:1000], pairs[100:1000]) == pairs[100:1000]  # two would be longer than any one


def test_the_corpus_s_own_placeholders_become_placeholder_tokens():
    pairs = [Pair("{n} files in <b>{dir}</b>", "<b>{dir}</b>中有{n}个文件"), Pair("Hello {name}", "你好")]
    assert augment(pairs) == [Pair("\x0e files in \x0f", "\x0f中有\x0e个文件"), pairs[1]]


@pytest.mark.parametrize(
    ("options", "is_augmented"),
    [
        ({}, True),
        ({"recipe": "paper"}, False),
        ({"teach_placeholders": False}, False),
        ({"summarization": True}, False),
        ({"tokenizer_type": "wordpiece"}, False),
    ],
)
def test_only_a_translator_under_fast_is_augmented_and_never_in_validation(options, is_augmented, files, tmp_path):
    run = prepared_run("seq2seq", train_file=files.pairs, output_dir=tmp_path, **TINY, **options)

    def has_placeholder_tokens(table):
        return WORD_TOKENS[0] in run.processor.tokenizer.decode(table["input_ids"].flat())

    assert has_placeholder_tokens(run.corpus.first_table) == is_augmented
    assert not has_placeholder_tokens(run.corpus.validation_table)


def test_a_run_from_before_placeholder_tokens_resumes_without_them(tmp_path):
    saved = {"train_file": "pairs.tsv", "recipe": "fast", "config_overrides": {}} | dict.fromkeys(LIMITS)
    checkpoint = SimpleNamespace(
        folder=tmp_path, state=migrate({"format_version": 1, "task": "seq2seq", "options": saved})
    )
    request = parse_request("seq2seq", {"output_dir": tmp_path, "resume_from_checkpoint": True})
    assert merge_resumed(request, checkpoint).task.teach_placeholders is False
