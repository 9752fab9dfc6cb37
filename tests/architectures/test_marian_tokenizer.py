"""Marian is the one importable model whose tokenizer is not a `tokenizers` one."""

import json

import pytest
import sentencepiece
from transformers import MarianConfig, MarianMTModel, MarianTokenizer

import tercet


@pytest.mark.slow
def test_a_marian_folder_is_converted_fine_tuned_and_run(files, cli, tmp_path):
    prefix = tmp_path / "pieces"
    sentencepiece.SentencePieceTrainer.train(input=files.pairs, model_prefix=prefix, model_type="char", minloglevel=2)
    pieces = [line.split("\t")[0] for line in prefix.with_suffix(".vocab").read_text("utf-8").splitlines()]
    (tmp_path / "vocab.json").write_text(json.dumps({piece: n for n, piece in enumerate([*pieces, "<pad>"])}))
    tokenizer = MarianTokenizer(f"{prefix}.model", f"{prefix}.model", str(tmp_path / "vocab.json"))
    end, pad = tokenizer.eos_token_id, tokenizer.pad_token_id
    tokens = {"eos_token_id": end, "forced_eos_token_id": end, "pad_token_id": pad, "decoder_start_token_id": pad}
    shape = {"d_model": 64, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 128, "decoder_ffn_dim": 128}
    heads = {"encoder_attention_heads": 4, "decoder_attention_heads": 4, "scale_embedding": True, "dropout": 0.0}
    MarianMTModel(MarianConfig(vocab_size=len(tokenizer), **tokens, **shape, **heads)).save_pretrained(
        tmp_path / "stock"
    )
    tokenizer.save_pretrained(tmp_path / "stock")

    cli("convert", tmp_path / "stock", tmp_path / "ours", "--to", "tercet")
    options = {"model_name_or_path": tmp_path / "ours", "optimizer": "muon", "learning_rate": 5e-3, "batch_tokens": 512}
    tercet.train("seq2seq", train_file=files.pairs, output_dir=tmp_path / "tuned", max_steps=400, **options)
    assert cli("translate", tmp_path / "tuned", stdin="dog.\nred cat.\n").out == "狗。\n红猫。\n"
