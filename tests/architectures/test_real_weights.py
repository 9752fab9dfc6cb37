"""Real checkpoints. `benchmarks/real_weights.py` goes through the larger ones."""

import shutil

import pytest
import torch
from helpers import write_lines
from huggingface_hub import hf_hub_download
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoModelForSeq2SeqLM, AutoTokenizer

import tercet

BERT, GPT = "google-bert/bert-base-chinese", "distilbert/distilgpt2"
QUESTION = "中国的首都是哪里？[SEP]北京是[MASK]国的首都。"


@pytest.mark.slow
@pytest.mark.parametrize(("name", "auto"), [(BERT, AutoModelForMaskedLM), (GPT, AutoModelForCausalLM)])
@torch.no_grad()
def test_a_converted_checkpoint_gives_the_stock_logits(name, auto, cli, tmp_path):
    cli("convert", name, tmp_path, "--to", "tercet")
    ours, stock, tokenizer = (
        auto.from_pretrained(tmp_path),
        auto.from_pretrained(name),
        AutoTokenizer.from_pretrained(tmp_path),
    )
    assert type(ours).__module__.startswith("tercet.")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    batch = tokenizer([QUESTION, "Hello, world"], padding=True, return_tensors="pt")
    assert batch["input_ids"][0].tolist() == AutoTokenizer.from_pretrained(name)(QUESTION)["input_ids"]
    found, expected = (model(**batch).logits[batch["attention_mask"] == 1] for model in (ours, stock))
    assert (found - expected).abs().max() < 1e-4 * expected.abs().max()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
@torch.no_grad()
def test_t5_gives_the_stock_logits_and_a_whole_translation(name, tmp_path):
    tercet.convert(name, tmp_path, to="tercet")
    ours, stock = (AutoModelForSeq2SeqLM.from_pretrained(place) for place in (tmp_path, name))
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    text = "translate English to German: The old house on the hill has a red roof, and my two sisters live there now"
    text += " with their children and a dog."
    batch = tokenizer([text * 6, text], padding=True, return_tensors="pt")  # longer than the last bucket's distance
    found, expected = (model(**batch, decoder_input_ids=batch["input_ids"]).logits for model in (ours, stock))
    assert (found - expected).abs().max() < 1e-4 * expected.abs().max()

    written = stock.generate(**tokenizer(text, return_tensors="pt"), max_new_tokens=100)[0]
    assert len(written) > 21  # transformers' default limit
    assert tercet.translate(tmp_path, [text]) == [tokenizer.decode(written, skip_special_tokens=True)]


def test_a_tokenizer_that_is_only_a_sentencepiece_file_loads_as_mt5_has_it(tmp_path):
    from tercet.hub.download import load_tokenizer

    shutil.copy(hf_hub_download("google-t5/t5-small", "spiece.model"), tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "mt5", "tokenizer_class": "T5Tokenizer"}')
    expected = AutoTokenizer.from_pretrained("google-t5/t5-small").encode("Das Haus ist schön.")
    assert load_tokenizer(str(tmp_path)).encode("Das Haus ist schön.") == expected


def test_fill_mask_on_bert_base_chinese(cli):
    token, probability = cli("fill-mask", BERT, QUESTION).out.splitlines()[0].split("\t")
    assert token == "中"
    assert float(probability) == pytest.approx(0.95, abs=0.01)


def test_generate_gives_the_greedy_text_of_stock(cli):
    tokenizer, prompt = AutoTokenizer.from_pretrained(GPT), "The capital of France"
    expected = AutoModelForCausalLM.from_pretrained(GPT).generate(
        **tokenizer(prompt, return_tensors="pt"), max_new_tokens=12
    )
    assert (
        cli("generate", GPT, prompt, "--temperature", 0, "--max_new_tokens", 12).out
        == tokenizer.decode(expected[0]) + "\n"
    )


@pytest.mark.slow
def test_continued_pretraining_reports_unknown_words_and_can_add_them(cli, tmp_path):
    text = write_lines(tmp_path / "notes.txt", [f"患者{day}日做了CT和MRI检查。" for day in range(1, 13)])
    start = [
        "train",
        "bert",
        "--model_name_or_path",
        BERT,
        "--train_file",
        text,
        "--max_steps",
        1,
        "--batch_tokens",
        32,
        "--lowercase",
        "false",
    ]
    report = cli(*start, "--output_dir", tmp_path / "plain").err
    assert "16.67% of the tokens become [UNK], most often: CT (11), MRI (11)" in report  # 2 of 12
    assert "--add_tokens" in report

    report = cli(*start, "--output_dir", tmp_path / "cured", "--add_tokens", "auto", "--whole_word_mask").err
    assert "become [UNK]" not in report
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "cured")
    assert tokenizer.tokenize("做CT和MRI ACTOR") == ["做", "CT", "和", "MRI", "[UNK]"]
    filler = tercet.pipeline("fill-mask", tmp_path / "cured")
    assert filler.model.config.vocab_size == len(tokenizer) == 21128 + 2
    assert filler(QUESTION)[0]["token_str"] == "中"


@pytest.mark.slow
def test_continued_pretraining_of_gpt_learns_the_corpus_and_keeps_the_architecture(files, tmp_path):
    options = {"model_name_or_path": GPT, "train_file": files.text, "max_seq_length": 32, "batch_tokens": 64}
    metrics = tercet.train("gpt", output_dir=tmp_path, max_steps=6, eval_steps=1, learning_rate=3e-4, **options)
    config = AutoModelForCausalLM.from_pretrained(tmp_path).config
    assert (config.position_encoding, config.norm_type, config.max_position_embeddings) == (
        "learned",
        "layernorm",
        1024,
    )
    assert metrics["best_step"] > 1
    assert metrics["loss"] < 4
