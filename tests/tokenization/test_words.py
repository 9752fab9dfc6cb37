import pytest
from transformers import AutoTokenizer

import tercet
from tercet.tasks.masked_lm.task import given_word_starts
from tercet.tokenization.trainers import train_tokenizer


def words(tokenizer, text):
    grouped = {}
    for token, word in zip(
        tokenizer.tokenize(text, add_special_tokens=True), tokenizer.whole_word_ids(text), strict=True
    ):
        grouped[word] = grouped.get(word, "") + token.removeprefix("##")
    assert grouped.pop(None) == "[CLS][SEP]"
    return list(grouped.values())


@pytest.fixture
def tokenizer(chinese_tokenizer):
    return tercet.TercetWholeWordTokenizer.from_tokenizer(chinese_tokenizer)


def test_words_of_mixed_text_with_the_ids_of_stock(tokenizer, chinese_tokenizer):
    text = "我们使用transformer语言模型。"
    assert words(tokenizer, text) == ["我们", "使用", "transformer", "语言", "模型", "。"]
    assert tokenizer(text) == chinese_tokenizer(text)


def test_a_users_terms_are_kept_whole_and_saved(tokenizer, tmp_path):
    text = "语言模型和ct检查"
    assert words(tokenizer, text) == ["语言", "模型", "和", "ct", "检查"]
    tokenizer.add_words(["语言模型", "ct检查"])
    tokenizer.save_pretrained(tmp_path)
    for each in (tokenizer, AutoTokenizer.from_pretrained(tmp_path)):
        assert words(each, text) == ["语言模型", "和", "ct检查"]


def test_segmented_text_keeps_its_own_words(chinese_tokenizer):
    starts = given_word_starts(chinese_tokenizer, "语 言模型 很好，ok")
    assert starts == [True, True, False, False, True, False, True, True]


def test_other_tokenizers_are_refused():
    with pytest.raises(tercet.TercetError, match="WordPiece tokenizer, not BPE"):
        tercet.TercetWholeWordTokenizer.from_tokenizer(train_tokenizer(["some text"], "bpe"))
