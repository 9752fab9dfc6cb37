"""A tagger reads full-width letters as plain ones, and leaves emoji out of its entities."""

from types import SimpleNamespace

import pytest
import torch
import transformers as hf

from tercet.tasks.tagging.edges import TAGS_EMOJI, find_edges, tokenize
from tercet.tasks.tagging.plain_forms import with_plain_forms
from tercet.tasks.tagging.prediction import find_entities
from tercet.tasks.tagging.tags import Tagged
from tercet.tasks.torch_engine import TorchEngine
from tercet.tokenization.normalization import with_normalization
from tercet.tokenization.trainers import train_tokenizer

MULTILINGUAL = pytest.param("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", marks=pytest.mark.slow)


@pytest.fixture(scope="module", params=["google-bert/bert-base-chinese", "distilbert/distilgpt2", "bpe", MULTILINGUAL])
def tokenizer(request):
    name = request.param
    found = hf.AutoTokenizer.from_pretrained(name) if "/" in name else train_tokenizer(["iPhone 15 Pro"] * 9, name, 300)
    return with_plain_forms(with_normalization(found, "chinese" in name), keeps_emoji=False)


def greedy_words(tokenizer, text):
    """The entities of a model that takes every token for a part of one."""

    def model(input_ids, **_):
        return SimpleNamespace(logits=torch.tensor([0.0, 1.0]).expand(*input_ids.shape, 2))

    model.config, model.device = SimpleNamespace(id2label={0: "O", 1: "I-X"}, input_length=64), torch.device("cpu")
    tokenizer.cls_token = tokenizer.sep_token = tokenizer.cls_token or tokenizer.eos_token
    (found,) = find_entities(TorchEngine(model, tokenizer), [text])
    assert all(text[entity["start"] : entity["end"]] == entity["word"] for entity in found)
    return [entity["word"] for entity in found]


@pytest.mark.parametrize("emoji", ["😡", "😡😡", "❤️", "👍🏽", "👩‍👩‍👧", "🇨🇳", "⭐", " 🔥 ", "‼️"])
def test_an_emoji_is_no_part_of_an_entity(emoji, tokenizer):
    assert greedy_words(tokenizer, f"{emoji}RTX4090{emoji}显卡{emoji}Pro{emoji}") == ["RTX4090", "显卡", "Pro"]
    assert greedy_words(tokenizer, emoji) == []


def test_full_width_forms_give_the_tokens_and_offsets_of_plain_ones_also_when_saved(tokenizer, tmp_path):
    wide, plain = "请问ｉＰｈｏｎｅ　１５　Ｐｒｏ有货吗？", "请问iPhone 15 Pro有货吗？"
    assert tokenize(tokenizer, wide, ()) == tokenize(tokenizer, plain, ())
    tokenizer.save_pretrained(tmp_path)
    saved = hf.AutoTokenizer.from_pretrained(tmp_path)
    assert saved.encode(wide + "😡") == tokenizer.encode(plain + " ")
    assert with_plain_forms(saved, keeps_emoji=False) is saved


def test_data_that_tags_its_emoji_keeps_them():
    def edges(tag):
        return find_edges([Tagged("Ada 😡", [(0, 3), (4, 5)], ["B-PER", tag])])

    assert (edges("O"), edges("B-SYM")) == ([], [TAGS_EMOJI])
