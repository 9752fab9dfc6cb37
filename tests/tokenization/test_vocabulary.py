from functools import cache

import pytest
from helpers import corpus_text
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

import tercet
from tercet.tokenization.special_tokens import set_special_tokens
from tercet.tokenization.trainers import TOKENIZER_TYPES, default_vocab_size, train_tokenizer

TEXTS = [
    "Look, he looks at the Sea.\n\n  她看着大海。",
    "We look and look; they walked, talked, jumped\tand asked 42 times.",
] * 5
LOSSLESS = ["bpe", "unigram", "char"]


@cache
def trained(kind):
    return train_tokenizer(TEXTS, kind)


@pytest.mark.parametrize("kind", LOSSLESS)
@given(
    text=st.text()
    | st.lists(st.sampled_from([" ", "\n", "\r\n", "▁", "<0x41>", "</s>", "看", "Sea", "😀"])).map("".join)
)
def test_decoding_returns_any_text(kind, text):
    ids = trained(kind).encode(text, split_special_tokens=True)
    assert trained(kind).decode(ids, skip_special_tokens=True) == text


@pytest.mark.parametrize("kind", TOKENIZER_TYPES)
def test_a_saved_tokenizer_loads_through_auto_as_the_same_kind(kind, tmp_path):
    trained(kind).save_pretrained(tmp_path)
    loaded, text = AutoTokenizer.from_pretrained(tmp_path), "They looked . 她看海 !"
    assert type(loaded) is type(trained(kind))
    assert type(loaded.backend_tokenizer.model) is type(trained(kind).backend_tokenizer.model)
    assert loaded(text) == trained(kind)(text)
    assert kind == "wordpiece" or loaded.decode(loaded.encode(text)) == text


@pytest.mark.parametrize("size", [None, 1500])
@pytest.mark.parametrize("kind", TOKENIZER_TYPES)
def test_the_same_text_gives_the_same_tokenizer(kind, size):
    texts = corpus_text("multi30k/val.de.gz").split("\n") + corpus_text("zhwiki/text.txt.gz").split("\n")[:120]
    tokenizers = [train_tokenizer(texts, kind, size) for _ in range(3)]
    assert len({tokenizer.backend_tokenizer.to_str() for tokenizer in tokenizers}) == 1
    assert len(tokenizers[0]) <= (size or 32_000)


def test_wordpiece_splits_endings_and_reads_chinese_by_character():
    tokenizer = train_tokenizer(TEXTS, "wordpiece", vocab_size=200)
    assert tokenizer.tokenize("looked 看大海") == ["look", "##ed", "看", "大", "海"]


def test_characters_are_one_token_each():
    assert trained("char").tokenize("he 看\n") == ["h", "e", " ", "看", "\n"]


@pytest.mark.parametrize("kind", TOKENIZER_TYPES)
def test_lower_casing_is_optional(kind):
    lower = train_tokenizer(TEXTS, kind, lowercase=True)
    assert lower.encode("LOOK") == lower.encode("look")
    assert trained(kind).encode("Look") != trained(kind).encode("look")


def test_the_default_size_follows_the_corpus_up_to_32000():
    sizes = [default_vocab_size(["some text " * 400], "bpe", 1 / lines) for lines in (1, 100, 10_000, 50_000)]
    assert sizes[1] == default_vocab_size(["some text " * 400] * 100, "bpe")
    assert sizes == sorted(set(sizes))
    assert sizes[-1] == 32_000


def test_a_size_without_room_for_text_is_refused():
    with pytest.raises(tercet.TercetError, match=r"vocab_size 100 is too small.*260"):
        train_tokenizer(TEXTS, "bpe", vocab_size=100)


@pytest.mark.parametrize("kind", ["bpe", "wordpiece"])
def test_any_tokenizer_can_frame_pairs_for_bert(kind, tmp_path):
    tokenizer = train_tokenizer(TEXTS, kind)
    set_special_tokens(tokenizer, "bert")
    tokenizer.save_pretrained(tmp_path)
    loaded = AutoTokenizer.from_pretrained(tmp_path)
    pair = loaded("看 [MASK]", "看")
    assert pair["token_type_ids"] == [0, 0, 0, 0, 1, 1]
    assert pair["input_ids"][2:4] == [loaded.mask_token_id, loaded.sep_token_id]
