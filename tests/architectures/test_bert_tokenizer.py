"""A GPT-2 and a BART that come with BERT's tokenizer, laid out as the Chinese checkpoints are."""

import json

import pytest
import transformers as hf
from helpers import write_lines
from stock_models import stock_model

import tercet
from tercet.architectures.loading import load

VOCABULARY = ["[PAD]", "[unused1]", "[unused2]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"我你他们很高兴是的朋友好。？:"]
VOCABULARY += ["user", "assistant"]
CLS, SEP = 4, 5
LEARNS_BY_HEART = {"max_steps": 60, "learning_rate": 1e-2, "batch_tokens": 128}
NO_DROPOUT = {"config_overrides": "dropout=0,embedding_dropout=0,attention_dropout=0"}


def checkpoint(folder, name, class_named_in="config.json"):
    """The config keeps the English original's token ids."""
    ids = {"bos_token_id": 50256, "eos_token_id": 50256, "pad_token_id": None}
    if name.startswith("Bart"):
        ids = {"bos_token_id": 0, "eos_token_id": 2, "forced_eos_token_id": 2, "decoder_start_token_id": SEP}
    stock_model(name, vocab_size=len(VOCABULARY), **ids).save_pretrained(folder)
    write_lines(folder / "vocab.txt", VOCABULARY)
    (folder / "tokenizer_config.json").write_text("{}")
    if class_named_in:
        settings = json.loads((folder / class_named_in).read_text())
        (folder / class_named_in).write_text(json.dumps(settings | {"tokenizer_class": "BertTokenizer"}))
    return folder


@pytest.mark.parametrize("class_named_in", ["config.json", "tokenizer_config.json", None])
@pytest.mark.parametrize(("name", "closing"), [("GPT2LMHeadModel", []), ("BartForConditionalGeneration", [SEP])])
def test_the_model_and_its_tokenizer_agree_on_the_end_token(name, closing, class_named_in, tmp_path):
    model, tokenizer = load(str(checkpoint(tmp_path, name, class_named_in)))
    assert model.config.eos_token_id == model.generation_config.eos_token_id == tokenizer.eos_token_id == SEP
    assert model.generation_config.forced_eos_token_id == (SEP if closing else None)
    ids = [CLS, 7, 10, *closing]
    assert dict(tokenizer("我们")) == {"input_ids": ids, "attention_mask": [1] * len(ids)}
    assert tokenizer.decode(ids, skip_special_tokens=True) == "我们"


@pytest.mark.slow
def test_gpt2_learns_texts_and_stops_at_their_end_in_transformers_too(tmp_path):
    texts = write_lines(tmp_path / "texts.jsonl", [{"text": "我们很高兴。"}, {"text": "他是你的朋友。"}] * 40)
    options = {"train_file": texts, "validation_file": texts, "max_seq_length": 16} | LEARNS_BY_HEART | NO_DROPOUT
    start = checkpoint(tmp_path / "start", "GPT2LMHeadModel")
    tercet.train("gpt", model_name_or_path=start, output_dir=tmp_path / "tuned", **options)
    assert tercet.generate(tmp_path / "tuned", "他是", temperature=0) == "他是你的朋友。"

    exported = tercet.convert(tmp_path / "tuned", tmp_path / "stock", to="transformers")
    written = hf.pipeline("text-generation", str(exported))("他是", do_sample=False, max_new_tokens=20)
    assert written == [{"generated_text": "他是你的朋友。"}]


def test_gpt2_learns_dialogues(tmp_path):
    messages = [{"role": "user", "content": "你好"}, {"role": "assistant", "content": "我很好。"}]
    dialogues = write_lines(tmp_path / "chat.jsonl", [{"messages": messages}] * 40)
    options = {"train_file": dialogues, "validation_file": dialogues} | LEARNS_BY_HEART | {"max_steps": 25}
    start = checkpoint(tmp_path / "start", "GPT2LMHeadModel")
    tercet.train("gpt", model_name_or_path=start, output_dir=tmp_path / "tuned", **options)
    assert tercet.generate(tmp_path / "tuned", "你好", temperature=0) == "我很好。"


def test_bart_learns_pairs_and_stops_at_their_end(tmp_path):
    pairs = [{"source": "你好", "target": "我很高兴。"}, {"source": "他是", "target": "朋友。"}]
    file = write_lines(tmp_path / "pairs.jsonl", pairs * 40)
    options = {"train_file": file, "validation_file": file} | LEARNS_BY_HEART | NO_DROPOUT
    start = checkpoint(tmp_path / "start", "BartForConditionalGeneration")
    tercet.train("seq2seq", model_name_or_path=start, output_dir=tmp_path / "tuned", **options)
    assert tercet.translate(tmp_path / "tuned", ["你好", "他是"]) == ["我很高兴。", "朋友。"]
