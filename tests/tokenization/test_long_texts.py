"""Tests that a huge text gives a classifier the tokens that it would get whole, in little memory."""

import random

import pytest
from capped import capped, capped_command
from helpers import SMALL, WORDS, sentences, write_lines
from transformers import AutoTokenizer

import tercet
from tercet.tasks.classification.encoding import encode_for_classifier

CONFIG = tercet.TercetBertConfig(max_position_embeddings=64)
PROSE = " ".join(random.Random(0).choices([*WORDS, "房间很干净。", "naïve,", "\n", "unbelievable"], k=8000))
TEXTS = [PROSE, f"first{' ' * 50_000}{PROSE}{' ' * 30_000}last", f"{'x' * 30_000} {PROSE}"]


@pytest.mark.parametrize("name", ["google-bert/bert-base-chinese", "FacebookAI/roberta-base"])
@pytest.mark.parametrize("text", TEXTS, ids=["prose", "spaces", "one word"])
def test_a_long_text_gives_the_tokens_of_the_whole(name, text):
    tokenizer = AutoTokenizer.from_pretrained(name)
    whole = tokenizer(text, verbose=False)["input_ids"]

    def read(texts, long_texts):
        (windows,), _ = encode_for_classifier(tokenizer, CONFIG, [texts], long_texts)
        return [window["input_ids"] for window in windows]

    assert read([text], "head") == [whole[:63] + whole[-1:]]
    assert read([text], "head_and_tail") == [whole[:32] + whole[-32:]]
    assert read(["why", text], "head") == [tokenizer("why", text, truncation=True, max_length=64)["input_ids"]]


def test_windows_cover_all_of_a_long_text(chinese_tokenizer):
    whole = chinese_tokenizer(PROSE, verbose=False)["input_ids"]
    (windows,), _ = encode_for_classifier(chinese_tokenizer, CONFIG, [[PROSE]], "windows")
    assert all(
        window["input_ids"] == [whole[0], *whole[1:-1][42 * number :][:62], whole[-1]]
        for number, window in enumerate(windows)
    )
    assert windows[-1]["input_ids"][-10:] == whole[-10:]


@pytest.mark.slow
def test_a_cell_of_40_mb_is_trained_on_and_predicted_in_little_memory(tmp_path):
    huge = "red cat runs here. " * 2_100_000
    rows = ["text,label", *(f"{' '.join(words)}.,{words[1]}" for words in sentences(300))]
    path = write_lines(tmp_path / "a.csv", [*rows, f"{huge},cat"])
    options = {"config_overrides": SMALL, "max_steps": 2, "output_dir": tmp_path / "model"}
    capped(lambda: tercet.train("classify", train_file=path, **options), megabytes=1500, seconds=60)

    command = "predict", tmp_path / "model", "--explain", "--input"
    short = capped_command(*command, write_lines(tmp_path / "short.csv", [rows[0], f"{huge[:5000]},cat"]))
    assert (
        capped_command(*command, write_lines(tmp_path / "b.csv", [rows[0], f"{huge},cat"]), megabytes=1000).out
        == short.out
    )
