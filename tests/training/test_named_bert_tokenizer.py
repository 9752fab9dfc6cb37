"""BERT's tokenizer, named apart from a GPT-2 or a BART whose config has the English original's token ids."""

import pytest
import transformers as hf
from helpers import write_lines
from stock_models import stock_model

import tercet

VOCABULARY = ["[PAD]", "[unused1]", "[unused2]", "[UNK]", "[CLS]", "[SEP]", *"你好我很"]
SEP = 5


@pytest.mark.parametrize(
    ("task", "name", "ids", "row"),
    [
        ("gpt", "GPT2LMHeadModel", {"bos_token_id": 50256, "eos_token_id": 50256}, {"text": "我很好"}),
        ("seq2seq", "BartForConditionalGeneration", {}, {"source": "你好", "target": "我很好"}),
    ],
)
def test_the_fine_tuned_model_ends_with_sep(task, name, ids, row, tmp_path):
    stock_model(name, vocab_size=len(VOCABULARY), **ids).save_pretrained(tmp_path / "start")
    hf.BertTokenizer({token: index for index, token in enumerate(VOCABULARY)}).save_pretrained(tmp_path / "bert")
    file = write_lines(tmp_path / "rows.jsonl", [row] * 8)
    options = {"train_file": file, "validation_file": file, "max_steps": 1, "tokenizer_name": tmp_path / "bert"}
    tercet.train(task, model_name_or_path=tmp_path / "start", output_dir=tmp_path / "tuned", **options)
    generation = hf.GenerationConfig.from_pretrained(tmp_path / "tuned")
    assert generation.eos_token_id == hf.AutoTokenizer.from_pretrained(tmp_path / "tuned").eos_token_id == SEP
    assert generation.forced_eos_token_id == (SEP if task == "seq2seq" else None)
    assert generation.bos_token_id < len(VOCABULARY)
