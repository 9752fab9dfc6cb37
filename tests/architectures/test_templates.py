"""Questions and sentence pairs are written in the tokenizer's own template."""

import numpy as np
import pytest
import transformers as hf
from stock_models import stock_model

import tercet
from tercet.pipelines.question_answering import answer_windows
from tercet.tasks.masked_lm.sentence_pairs import Spans, draw_pairs
from tercet.tokenization.templates import Template


def numbered(*tokens):
    return {token: number for number, token in enumerate((*tokens, *"abcdefgh"))}


def bert():
    return hf.BertTokenizer(vocab=numbered("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"##{c}" for c in "bdefgh")))


def roberta():
    return hf.RobertaTokenizer(vocab=numbered("<s>", "<pad>", "</s>", "<unk>", "<mask>"), merges=[])


@pytest.mark.parametrize("make", [bert, roberta])
def test_a_window_is_what_the_tokenizer_makes_of_the_pair(make):
    tokenizer = make()
    (window,) = answer_windows(tokenizer, "ab", "cde", 32)
    expected = tokenizer("ab", "cde", return_attention_mask=False)
    assert window.features() == dict(expected)
    assert window.context_start == expected.sequence_ids().index(1)
    windows = answer_windows(tokenizer, "ab" + "d" * 20, "cde" + "fgh" * 9, 12)
    assert max(len(window.input_ids) for window in windows) == 12
    assert (windows[0].question_was_cut, windows[-1].offsets[-1][1]) == (True, 30)


def test_a_tokenizer_without_a_template_gets_the_one_of_bert():
    tokenizer = bert()
    expected = Template.of(tokenizer, 2)
    tokenizer.backend_tokenizer.post_processor = None
    assert tokenizer("a")["input_ids"] == [tokenizer.get_vocab()["a"]]
    assert Template.of(tokenizer, 2) == expected


def test_sentence_pairs_for_roberta_have_two_separators_and_no_segment_ids():
    documents = [[(start, start + 3) for start in range(first, first + 12, 3)] for first in (0, 12)]
    corpus = Spans(np.arange(24) + 10, None, Template.of(roberta(), 2))
    table = draw_pairs(corpus, documents, 12, np.random.default_rng(0))
    assert set(table) == {"input_ids", "next_sentence_label"}
    rows = [table["input_ids"][row].tolist() for row in range(4)]
    assert [[min(token, 10) for token in row] for row in rows] == [[0, 10, 10, 10, 2, 2, 10, 10, 10, 2]] * 4


@pytest.mark.parametrize(("name", "make"), [("Roberta", roberta), ("DistilBert", bert)])
def test_a_model_without_segments_answers_and_is_exported_with_a_tokenizer_that_suits_it(name, make, tmp_path):
    stock = stock_model(f"{name}ForQuestionAnswering")
    ours = tercet.convert(stock, tmp_path / "ours", to="tercet", tokenizer=make())
    back = tercet.convert(ours, tmp_path / "back", to="transformers")
    assert set(hf.AutoTokenizer.from_pretrained(back)("a", "c")) == {"input_ids", "attention_mask"}
    question = {"question": "ab", "context": "cdefgh"}
    found = tercet.pipeline("question-answering", ours)(question)
    expected = tercet.pipeline("question-answering", stock, tokenizer=make())(question)
    assert found == pytest.approx(expected, abs=1e-5)
