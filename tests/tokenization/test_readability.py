"""Which texts a vocabulary can read, on single cases and on real corpora."""

import json

import pytest
from helpers import corpus_text
from transformers import AutoTokenizer

from tercet.tokenization.readability import Readability
from tercet.tokenization.trainers import train_tokenizer


@pytest.fixture(scope="module")
def english_tokenizer():
    return AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")


def verdicts(tokenizer, texts):
    return Readability(tokenizer, "bert").judge([[text] for text in texts])


def test_an_english_vocabulary_reads_english_with_some_foreign_words(english_tokenizer):
    readable = ["ok", "42", "?", "", "good 😀 😀 😀 😀 😀", "I met 欧阳修 at the station."]
    unreadable = ["房间很脏", "我的书", "我的iPhone坏了", "2024年12月30日退款", "😀😀", "ខ្ញុំស្រឡាញ់អ្នក ok"]
    assert verdicts(english_tokenizer, readable + unreadable) == [True] * 6 + [False] * 6


def test_a_chinese_vocabulary_reads_short_texts_and_texts_with_emoji(chinese_tokenizer):
    assert all(verdicts(chinese_tokenizer, ["好", "好吃🥰🥰🥰🥰", "王𬀩", "做了CT"]))


def test_a_run_of_unknown_characters_counts_by_its_length():
    one_token_for_a_run = AutoTokenizer.from_pretrained("google-t5/t5-small")
    assert verdicts(one_token_for_a_run, ["This is it: 房间很脏而且服务很差", "This is the word for room: 房间"]) == [
        False,
        True,
    ]


def test_a_vocabulary_with_bytes_reads_everything():
    assert all(verdicts(train_tokenizer(["red cat"], "bpe"), ["房间很脏", "😀"]))


def test_real_headlines_are_unreadable_only_to_an_english_vocabulary(english_tokenizer, chinese_tokenizer):
    lines = corpus_text("fewclue_tnews/unlabeled.json.gz").splitlines()[:1200]
    texts = [json.loads(line)["sentence"] for line in lines]
    from_little_data = train_tokenizer(texts[1000:], "wordpiece")
    assert sum(verdicts(english_tokenizer, texts[:1000])) < 10
    assert sum(verdicts(chinese_tokenizer, texts[:1000])) > 990
    assert sum(verdicts(from_little_data, texts[:1000])) > 980
