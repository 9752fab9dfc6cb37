"""`load` takes a folder or a loaded model, and returns one of our models with its tokenizer."""

import shutil
from pathlib import Path

import pytest
import torch
import transformers as hf
from helpers import close, padded_batch, small_model
from stock_models import stock_model

import tercet
from tercet.architectures.auto_classes import model_class
from tercet.architectures.loading import load
from tercet.architectures.stored_model import StoredModel
from tercet.configuration import heads

FORECAST_FOLDER = Path(__file__).parent.parent / "format_1/bare/forecast"
BERT_FOLDER = Path(__file__).parent.parent / "format_1/fill-mask"


@pytest.fixture
def tokenizer():
    return hf.AutoTokenizer.from_pretrained(BERT_FOLDER)


def test_the_table_of_heads_has_every_public_model_class_with_its_auto_class():
    in_table = set()
    for head in heads.HEADS:
        for family in head.classes:
            kind = model_class(family, head)
            assert (kind.config_class.family, heads.head_of(kind)) == (family, head)
            assert getattr(hf, head.auto_class)._model_mapping[kind.config_class] is kind
            in_table.add(kind)
    public = [getattr(tercet, name) for name in tercet.__all__]
    assert in_table == {kind for kind in public if isinstance(kind, type) and issubclass(kind, hf.PreTrainedModel)}
    with pytest.raises(tercet.TercetError, match="gpt family has no head ForMaskedLM"):
        model_class("gpt", heads.MASKED_LM)


def test_loading_prints_nothing(capfd):
    hf.logging.enable_progress_bar()  # a command in an earlier test may have turned the bars off
    load(BERT_FOLDER)
    tercet.pipeline("fill-mask", BERT_FOLDER)
    assert tuple(capfd.readouterr()) == ("", "")


def test_a_loaded_model_is_returned_as_it_is_and_finds_its_tokenizer(tokenizer):
    model = load(BERT_FOLDER)[0].train()
    again, found = load(model, heads.MASKED_LM)
    assert again is model
    assert model.training
    assert found.get_vocab() == tokenizer.get_vocab()
    assert load(model, tokenizer=tokenizer)[1] is tokenizer


def test_the_origin_of_a_loaded_model_reaches_no_saved_file(tmp_path):
    folder = shutil.copytree(BERT_FOLDER, tmp_path / "private-name")
    for loaded in load(folder):
        loaded.save_pretrained(tmp_path / "copy")
    assert not [path.name for path in (tmp_path / "copy").iterdir() if b"private-name" in path.read_bytes()]


def test_a_model_without_an_origin_needs_a_tokenizer_unless_it_forecasts(tokenizer, tmp_path):
    model = small_model("bert")
    with pytest.raises(tercet.TercetError, match="pass its tokenizer too"):
        load(model)
    assert load(model, tokenizer=BERT_FOLDER)[1].get_vocab() == tokenizer.get_vocab()
    model.save_pretrained(tmp_path)
    with pytest.raises(tercet.TercetError, match=r"has no tokenizer.*pass its tokenizer too"):
        load(type(model).from_pretrained(tmp_path))
    forecaster, none = load(FORECAST_FOLDER)
    assert none is None
    assert load(forecaster) == (forecaster, None)


def test_a_loaded_model_with_another_head_is_treated_like_its_folder(tokenizer):
    both_heads = small_model("bert", tercet.TercetBertForPreTraining)
    masked, _ = load(both_heads, heads.MASKED_LM, tokenizer)
    assert type(masked) is tercet.TercetBertForMaskedLM
    close(masked(**padded_batch("bert")).logits, both_heads(**padded_batch("bert")).prediction_logits)
    with pytest.raises(tercet.TercetError, match=r"lacks weights.*classifier"):
        load(both_heads, heads.TOKEN_CLASSIFICATION, tokenizer)
    with pytest.raises(tercet.TercetError, match="is a bert model, and that family has no head ForCausalLM"):
        load(both_heads, heads.CAUSAL_LM, tokenizer)


@pytest.mark.parametrize("name", ["BertForMaskedLM", "GPT2LMHeadModel", "LlamaForCausalLM", "MarianMTModel"])
def test_a_loaded_stock_model_is_imported(name, tokenizer):
    stock = stock_model(name)
    ours, _ = load(stock, tokenizer=tokenizer)
    batch = padded_batch(ours.config.family, lengths=(6, 6))
    close(ours(**batch).logits, stock(**batch).logits)


def test_other_objects_are_refused_by_name(tokenizer):
    xlnet = hf.XLNetModel(hf.XLNetConfig(vocab_size=8, d_model=8, d_inner=8, n_layer=1, n_head=2))
    with pytest.raises(tercet.TercetError, match="a xlnet model"):
        load(xlnet, tokenizer=tokenizer)
    with pytest.raises(tercet.TercetError, match="not a Linear"):
        load(torch.nn.Linear(1, 1), tokenizer=tokenizer)


def test_a_copy_of_a_loaded_model_keeps_its_generation_settings_and_shares_no_weight():
    model = small_model("gpt")
    model.generation_config.num_beams = 3
    stored = StoredModel.from_model(model)
    copy = stored.build(stored.model_class())
    assert (stored.head, copy.generation_config.num_beams) == (heads.CAUSAL_LM, 3)
    close(copy.state_dict(), model.state_dict(), 0)
    assert not {weight.data_ptr() for weight in copy.parameters()} & {
        weight.data_ptr() for weight in model.parameters()
    }


@pytest.mark.parametrize(
    "make", [lambda: small_model("bert", tercet.TercetBertModel), lambda: stock_model("BertForMultipleChoice")]
)
def test_a_model_without_a_head_that_we_know_can_get_a_new_head(make, tmp_path):
    start = make()
    start.save_pretrained(tmp_path)
    tagger = StoredModel.open(str(tmp_path)).build(tercet.TercetBertForTokenClassification, new_head=True)
    close(tagger.get_input_embeddings().weight, start.get_input_embeddings().weight, 0)
