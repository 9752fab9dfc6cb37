"""A pretrained vocabulary reads the capitals, quotation marks and full-width forms that it lacks."""

import json
import string

import pytest
import transformers as hf
from helpers import WITHOUT_TERCET, close, run_python
from stock_models import stock_model

import tercet
from tercet.tokenization.normalization import add_tokens, lacks_capitals, with_normalization

VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "<S>", *"他说做了检查好，\"'.-,", "ct", "##t", *"cta"]
TEXT = "他说“做了CT……”，ＣＴ—‘好’"
PLAIN = "他说\"做了ct..\"，ct-'好'"
ROWS = [{"text": "他说" * (1 + number % 7) + TEXT, "label": "ab"[number % 2]} for number in range(20)]


def bert_tokenizer(vocabulary=VOCABULARY):
    return hf.BertTokenizer({token: index for index, token in enumerate(vocabulary)}, do_lower_case=False)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    stock_model("BertForMaskedLM").save_pretrained(folder)
    bert_tokenizer().save_pretrained(folder)
    return folder


def train(folder, task="classify", **options):
    tercet.train(task, train_file=ROWS, output_dir=folder, max_steps=1, **options)
    return hf.AutoTokenizer.from_pretrained(folder)


def test_bert_base_chinese_reads_its_missing_characters_in_their_places(chinese_tokenizer):
    tokenizer = with_normalization(chinese_tokenizer, lacks_capitals(chinese_tokenizer))
    text = "“CT”……‘Ａ’——「好」，１"
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    assert encoded.tokens() == ['"', "ct", *"\"..'ａ'--「好」，１"]
    assert [text[start:end] for start, end in encoded["offset_mapping"]] == ["“", "CT", *text[3:]]
    assert chinese_tokenizer.tokenize("“CT") == ["[UNK]"] * 2


def test_only_what_the_vocabulary_lacks_is_replaced():
    cased = bert_tokenizer([*VOCABULARY[:5], *string.ascii_letters, "“", '"'])
    assert not lacks_capitals(cased)
    assert with_normalization(cased, False).tokenize("“A” Ｂ …") == ["“", "A", '"', "B", "[UNK]"]


def test_an_added_word_matches_inside_chinese_but_not_inside_a_word():
    tokenizer = with_normalization(bert_tokenizer(), True)
    add_tokens(tokenizer, ["MRI"])
    assert tokenizer.encode("做MRI检查 AMRIT")[2:-1] == tokenizer.convert_tokens_to_ids(["MRI", "检", "查", "[UNK]"])


@pytest.mark.parametrize("given_as", ["folder", "tokenizer_name", "objects", "whole words"])
def test_a_run_saves_the_normalization_however_it_got_the_tokenizer(given_as, published, tmp_path):
    options = {"model_name_or_path": published}
    if given_as == "tokenizer_name":
        options = {"tokenizer_name": published, "preset": "tiny"}
    elif given_as == "objects":
        model = tercet.TercetBertModel.from_pretrained(tercet.convert(published, tmp_path / "own", to="tercet"))
        options = {"model": model, "tokenizer": bert_tokenizer()}
    elif given_as == "whole words":
        options |= {"task": "bert", "whole_word_mask": True}
    tokenizer = train(tmp_path / "run", **options)
    assert dict(tokenizer(TEXT, "好")) == dict(bert_tokenizer()(PLAIN, "好"))


def test_lower_casing_can_be_refused(published, tmp_path):
    assert train(tmp_path, model_name_or_path=published, lowercase=False).tokenize("“CT”") == ['"', "[UNK]", '"']


@pytest.mark.slow
def test_the_normalization_lasts_through_conversion_and_without_tercet(published, tmp_path):
    train(tmp_path / "run", model_name_or_path=published, ngrams=False)
    converted = [tercet.convert(tmp_path / "run", tmp_path / to, to=to) for to in ("transformers", "onnx")]
    program = (
        "import json; from transformers import AutoTokenizer as A\n"
        "tokenizers = [A.from_pretrained(name, trust_remote_code=True) for name in sys.argv[2:]]\n"
        "print(json.dumps([dict(tokenizer(sys.argv[1])) for tokenizer in tokenizers]))"
    )
    found = run_python("-c", WITHOUT_TERCET + program, TEXT, tmp_path / "run", *converted).stdout
    assert json.loads(found) == [dict(bert_tokenizer()(PLAIN))] * 3


def test_a_published_encoder_gains_without_training(published):
    close(tercet.embed(published, [TEXT]), tercet.embed(published, [PLAIN]))
    close(tercet.embed(hf.AutoModel.from_pretrained(published), [TEXT]), tercet.embed(published, [PLAIN]))
    assert tercet.fill_mask(published, TEXT + "[MASK]") == tercet.fill_mask(published, PLAIN + "[MASK]")


@pytest.mark.parametrize("target", ["tercet", "transformers"])
def test_a_stored_model_reads_as_its_own_tokenizer_does(published, target, tmp_path):
    stored = tercet.convert(published, tmp_path, to=target)
    inputs = bert_tokenizer()(TEXT, return_tensors="pt")
    assert hf.AutoTokenizer.from_pretrained(stored).tokenize(TEXT) == inputs.tokens()[1:-1]
    expected = hf.AutoModel.from_pretrained(published)(**inputs).last_hidden_state.mean(1)
    close(tercet.embed(stored, [TEXT]), expected.detach().numpy())
