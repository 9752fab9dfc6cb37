"""A saved tokenizer reads a text as the commands do, whichever class loads it."""

import pytest
import transformers as hf

import tercet
from tercet.configuration.heads import MASKED_LM, SEQUENCE_CLASSIFICATION, TOKEN_CLASSIFICATION
from tercet.tasks.tagging.edges import tokenize
from tercet.tokenization.handover import fit_to_model
from tercet.tokenization.trainers import train_tokenizer

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def reloaded(tokenizer, folder):
    """As transformers loads a tokenizer whose class it does not know."""
    tokenizer.save_pretrained(folder)
    return hf.TokenizersBackend.from_pretrained(folder)


@pytest.mark.parametrize(
    "make",
    [
        tercet.TercetWholeWordTokenizer.from_tokenizer,
        lambda stock: tercet.TercetWholeWordTokenizer.from_pretrained(stock.name_or_path),
        lambda stock: tercet.TercetWordPieceTokenizer.from_pretrained(stock.name_or_path),
        lambda stock: tercet.TercetWordPieceTokenizer(tokenizer_object=stock.backend_tokenizer),
    ],
)
def test_segment_ids_survive_without_our_classes_also_when_saved_again(make, chinese_tokenizer, tmp_path):
    once = reloaded(make(chinese_tokenizer), tmp_path / "once")
    for tokenizer in (once, reloaded(once, tmp_path / "twice")):
        assert tokenizer("猫", "狗")["token_type_ids"] == [0, 0, 0, 1, 1]


def test_a_tokenizer_that_has_lost_its_segment_ids_gets_them_back(chinese_tokenizer, tmp_path):
    lost = hf.TokenizersBackend(tokenizer_object=chinese_tokenizer.backend_tokenizer)
    fitted = fit_to_model(lost, tercet.TercetBertConfig(), MASKED_LM)
    assert reloaded(fitted, tmp_path)("猫", "狗")["token_type_ids"] == [0, 0, 0, 1, 1]
    assert "token_type_ids" not in lost("猫", "狗")


def test_a_classifiers_tokenizer_knows_its_length_and_can_serve_a_masked_model_again(chinese_tokenizer, tmp_path):
    config = tercet.TercetBertConfig(trained_length=8, max_position_embeddings=512)
    tokenizer = reloaded(fit_to_model(chinese_tokenizer, config, SEQUENCE_CLASSIFICATION), tmp_path / "classifier")
    assert len(tokenizer("猫" * 600, truncation=True)["input_ids"]) == 8
    assert tokenizer.mask_token_id not in tokenizer.encode("[MASK]")
    for other in (chinese_tokenizer, reloaded(fit_to_model(tokenizer, config, MASKED_LM), tmp_path / "masked")):
        assert other.model_max_length == 512
        assert other.mask_token_id in other.encode("[MASK]")


@pytest.mark.parametrize(
    "name",
    [
        *("google-bert/bert-base-chinese", "distilbert/distilgpt2", "bpe"),
        pytest.param(MULTILINGUAL, marks=pytest.mark.slow),
    ],
)
def test_a_taggers_tokenizer_divides_a_text_where_the_command_does(name, tmp_path):
    text, edges = "take 200ml, or 3.5mg 每天2次 in berlin.", ["digit|letter", "letter|sign", "letter|letter"]
    original = hf.AutoTokenizer.from_pretrained(name) if "/" in name else train_tokenizer([text] * 9, name, 300, False)
    config = tercet.TercetBertConfig(tercet_entity_edges=edges)
    fitted = fit_to_model(original, config, TOKEN_CLASSIFICATION)
    expected = tokenize(original, text, edges)
    assert tokenize(fitted, text, edges) == expected
    found = reloaded(fitted, tmp_path)(text, add_special_tokens=False, return_offsets_mapping=True)
    assert found["input_ids"] == expected.ids != original.encode(text, add_special_tokens=False)
    assert [end for _, end in found["offset_mapping"]] == [end for _, end in expected.offsets]
    again = fit_to_model(fitted, config, TOKEN_CLASSIFICATION)
    assert again.backend_tokenizer.to_str() == fitted.backend_tokenizer.to_str()
