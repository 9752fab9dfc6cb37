import pytest
import transformers
from helpers import WORDS

import tercet
from tercet.translation.text.text_translator import Output, TextTranslator


@pytest.fixture(scope="module")
def translate(translator):
    return tercet.pipeline("translation", translator.folder)


def test_translation_takes_a_string_a_list_or_a_generator(translate):
    texts = ["red cat runs today.", "", "dog."]
    expected = [{"translation_text": text} for text in ("红猫跑今。", "", "狗。")]
    assert translate(texts[0]) == expected[:1]
    assert translate(texts, batch_size=2, num_beams=1) == expected
    assert list(translate(text for text in texts)) == expected
    assert translate([]) == []


def test_a_long_text_is_translated_sentence_by_sentence(translate):
    assert translate("red cat runs. blue dog. " * 60) == [{"translation_text": "红猫跑。蓝狗。" * 60}]


def test_a_long_text_without_punctuation_is_divided_and_not_cut(translate):
    text = " ".join(WORDS * 40)
    (translation,) = TextTranslator(
        lambda texts: list(map(Output, texts)), translate.count_tokens, translate.profile
    ).translate([[text]])
    pieces = [piece for piece, _ in translation.steps]
    assert " ".join(pieces) == text
    assert max(map(translate.count_tokens, pieces)) <= 2 * translate.model.config.trained_length


def test_an_output_that_is_stopped_by_the_limit_is_reported(translate):
    with pytest.warns(UserWarning, match="1 outputs were stopped"):
        assert translate("red cat runs today.", max_new_tokens=1)[0]["translation_text"] in ("红", "红猫")


def test_the_stock_pipelines_take_our_folders(bert, gpt):
    filled = transformers.pipeline("fill-mask", bert.folder)("red cat runs here. blue [MASK] sings today.", top_k=3)
    assert {result["token_str"] for result in filled} == {"cat", "dog", "bird"}
    (written,) = transformers.pipeline("text-generation", gpt.folder)("red cat runs", max_new_tokens=2, do_sample=False)
    assert written["generated_text"] in [f"red cat runs {word}." for word in WORDS[9:]]


def test_the_stock_pipeline_stays_within_a_small_position_table_by_default(gpt):
    writer = transformers.pipeline("text-generation", gpt.folder)
    assert len(writer("red cat", return_tensors=True)[0]["generated_token_ids"]) == 32
