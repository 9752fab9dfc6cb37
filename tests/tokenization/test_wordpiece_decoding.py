import pytest
from helpers import small_model
from tokenizers import Tokenizer, decoders
from transformers import AutoTokenizer, pipeline

import tercet
from tercet.tokenization.trainers import train_tokenizer

TEXTS = [
    "这个雨伞很结实。",
    "他说：“OK”，然后去了New York——苏州……",
    "東京タワーに行きます。",
    "She looked at it",
    "서울 에 간다",
]


@pytest.fixture
def tokenizer():
    return train_tokenizer(TEXTS, "wordpiece")


def test_the_saved_file_alone_decodes_chinese_without_spaces(tokenizer, tmp_path):
    tokenizer.save_pretrained(tmp_path)
    plain = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert [plain.decode(plain.encode(text).ids) for text in TEXTS] == TEXTS


def test_the_stock_pipeline_gives_an_entity_as_it_is_written(tokenizer):
    model = small_model("bert")
    model.config.update({"vocab_size": len(tokenizer), "id2label": {0: "I-LOC"}})
    tagger = tercet.TercetBertForTokenClassification(model.config)
    run = pipeline("token-classification", tagger, tokenizer=tokenizer, aggregation_strategy="first", device="cpu")
    assert [entity["word"] for entity in run("苏州")] == ["苏州"]


def test_a_tokenizer_that_was_saved_with_spaces_loads_without_them(tokenizer, tmp_path):
    tokenizer.backend_tokenizer.decoder = decoders.WordPiece(cleanup=False)
    tokenizer.save_pretrained(tmp_path)
    loaded = AutoTokenizer.from_pretrained(tmp_path)
    assert loaded.encode("苏州") == tokenizer.encode("苏州")
    assert loaded.decode(loaded.encode("苏州")) == "苏州"


def test_a_whole_word_tokenizer_has_no_spaces_and_leaves_its_source_alone(chinese_tokenizer):
    ids = chinese_tokenizer.encode("苏州", add_special_tokens=False)
    assert tercet.TercetWholeWordTokenizer.from_tokenizer(chinese_tokenizer).decode(ids) == "苏州"
    assert chinese_tokenizer.decode(ids) == "苏 州"
