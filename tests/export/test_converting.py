"""`convert`, as a command and as a function. Each result is run in its own runtime, on the test's own input."""

import copy
import json
import logging
import re
import sys

import ctranslate2
import onnxruntime
import pytest
import torch
import transformers as hf
from every_route import run_snippet
from helpers import ROOT, VARIANTS, close, padded_batch, run_python, small_model
from safetensors.torch import load_file
from stock_models import stock_model

import tercet
from tercet.architectures.loading import load
from tercet.export.convert import convert
from tercet.export.registry import TARGETS
from tercet.export.to_ctranslate2 import write_ctranslate2
from tercet.export.to_transformers import as_stock
from tercet.training.setup.recipes import FAMILY_DEFAULTS

FAST_PARTS = {family: defaults.fast_architecture for family, defaults in FAMILY_DEFAULTS.items()}
LEARNED = {"position_encoding": "learned", "position_offset": 2, "embedding_norm": True}
LLAMA = VARIANTS["rotary"] | {"qk_norm": False}
HEADS = ("MaskedLM", "SequenceClassification", "TokenClassification", "QuestionAnswering")
EXPORTS = [
    *[("bert", f"TercetBertFor{head}", {}, f"BertFor{head}") for head in (*HEADS, "PreTraining")],
    *[("bert", f"TercetBertFor{head}", FAST_PARTS["bert"], f"ModernBertFor{head}") for head in HEADS],
    ("bert", "TercetBertModel", {}, "BertModel"),
    ("gpt", "TercetGPTForCausalLM", {}, "GPT2LMHeadModel"),
    ("gpt", "TercetGPTForSequenceClassification", {}, "GPT2ForSequenceClassification"),
    ("gpt", "TercetGPTForCausalLM", LLAMA, "LlamaForCausalLM"),
    ("gpt", "TercetGPTForCausalLM", FAST_PARTS["gpt"], "Qwen3ForCausalLM"),
    ("gpt", "TercetGPTForSequenceClassification", FAST_PARTS["gpt"], "Qwen3ForSequenceClassification"),
    ("seq2seq", "TercetSeq2SeqForConditionalGeneration", {}, "MarianMTModel"),
    ("seq2seq", "TercetSeq2SeqForConditionalGeneration", LEARNED, "BartForConditionalGeneration"),
]


@pytest.mark.parametrize(("family", "kind", "parts", "name"), EXPORTS, ids=[export[3] for export in EXPORTS])
def test_the_stock_class_gives_our_outputs(family, kind, parts, name, cli, tmp_path):
    ours, batch = small_model(family, getattr(tercet, kind), **parts), padded_batch(family)
    ours.save_pretrained(tmp_path / "ours")
    cli("convert", tmp_path / "ours", tmp_path / "stock", "--to", "transformers")
    settings = json.loads((tmp_path / "stock/config.json").read_text())
    assert settings["architectures"] == [name]
    assert "auto_map" not in settings
    assert not list((tmp_path / "stock").glob("*.py"))
    found, expected = getattr(hf, name).from_pretrained(tmp_path / "stock")(**batch)[0], ours(**batch)[0]
    real = batch["attention_mask"] == 1 if found.shape[:2] == (3, 9) else ...
    close(found[real], expected[real])


@pytest.mark.parametrize(
    "name",
    [
        *("BertForPreTraining", "BertForTokenClassification", "ModernBertForMaskedLM", "GPT2LMHeadModel"),
        *("LlamaForCausalLM", "Qwen3ForCausalLM", "MarianMTModel", "BartForConditionalGeneration"),
    ],
)
def test_imported_weights_survive_the_round_trip_exactly(name, cli, tmp_path):
    stock_model(name).save_pretrained(tmp_path / "stock")
    cli("convert", tmp_path / "stock", tmp_path / "ours", "--to", "tercet")
    cli("convert", tmp_path / "ours", tmp_path / "back", "--to", "transformers")
    close(*(load_file(tmp_path / folder / "model.safetensors") for folder in ("back", "stock")), 0)


@pytest.mark.slow
def test_trained_folders_run_in_stock_pipelines_with_no_code_at_all(cli, bert, files, tmp_path):
    options = {"config_overrides": "hidden_size=32,num_attention_heads=2", "max_steps": 3}
    tercet.train("gpt", train_file=files.text, output_dir=tmp_path / "gpt", **options)
    tercet.train("seq2seq", train_file=files.pairs, output_dir=tmp_path / "seq2seq", recipe="paper", **options)
    program = """
import sys, transformers as hf
bert, gpt, seq2seq = sys.argv[1:]
print(ascii(hf.pipeline("fill-mask", bert)("red [MASK] runs here.")[0]["token_str"]))
print(ascii(hf.pipeline("text-generation", gpt)("red cat", max_new_tokens=5, do_sample=False)))
inputs = hf.AutoTokenizer.from_pretrained(seq2seq)(["red cat.", "狗"], padding=True, return_tensors="pt")
print(inputs["input_ids"].tolist(), hf.AutoModelForSeq2SeqLM.from_pretrained(seq2seq).generate(**inputs).tolist())
"""
    ours = [bert.folder, tmp_path / "gpt", tmp_path / "seq2seq"]
    for number, folder in enumerate(ours):
        cli("convert", folder, tmp_path / str(number), "--to", "transformers")
    printed = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.argv", ["", *map(str, ours)])
        exec(program, {"print": lambda *values: printed.append(" ".join(map(str, values)))})
    assert run_python("-c", program, *(tmp_path / str(number) for number in range(3))).stdout.splitlines() == printed


@pytest.mark.parametrize(
    ("family", "parts", "to", "message"),
    [
        ("seq2seq", {"norm_placement": "pre"}, "transformers", "marian, lacks norm_placement='pre'"),
        ("bert", {"position_encoding": "none"}, "transformers", "position_encoding='none'"),
        ("bert", FAST_PARTS["bert"] | {"type_vocab_size": 2}, "transformers", "type_vocab_size=2"),
        ("gpt", {"attention_pattern": "window", "sliding_window": 4}, "transformers", "attention_pattern='window'"),
        ("gpt", {"lm_head_bias": True}, "transformers", "no place for lm_head.bias"),
        ("gpt", {"attention_pattern": "window", "sliding_window": 4}, "ctranslate2", "attention_pattern='window'"),
        ("bert", {}, "ctranslate2", "not a TercetBertForMaskedLM"),
        ("gpt", {}, "onnx", "takes the BERT family"),
    ],
)
def test_what_the_target_lacks_is_refused_by_name(family, parts, to, message, cli, bert, tmp_path):
    small_model(family, **parts).save_pretrained(tmp_path / "ours")
    hf.AutoTokenizer.from_pretrained(bert.folder).save_pretrained(tmp_path / "ours")
    assert message in cli("convert", tmp_path / "ours", tmp_path / "out", "--to", to, status=2).err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("make", "to", "others"),
    [
        (lambda: small_model("seq2seq", norm_placement="pre"), "transformers", ["ctranslate2"]),
        (lambda: small_model("gpt", lm_head_bias=True), "transformers", ["ctranslate2"]),
        (lambda: small_model("gpt"), "onnx", ["transformers", "ctranslate2"]),  # llama.cpp lacks this WordPiece
        (lambda: small_model("gpt", tercet.TercetGPTForSequenceClassification), "onnx", ["transformers"]),
        (lambda: small_model("bert", tercet.TercetBertForMultipleChoice), "onnx", ["transformers"]),
        (lambda: small_model("gpt", **VARIANTS["window"]), "onnx", []),
        (lambda: small_model("bert", attention_pattern="lsh"), "transformers", []),
    ],
)
def test_a_refusal_names_the_targets_that_do_take_the_model(make, to, others, bert, tmp_path):
    with pytest.raises(tercet.TercetError) as refusal:
        convert(make(), tmp_path / "out", to=to, tokenizer=bert.folder)
    assert re.findall(r"--to (\w+)", str(refusal.value)) == others
    assert ("trust_remote_code" in str(refusal.value)) == (not others)
    for other in others:
        convert(make(), tmp_path / other, to=other, tokenizer=bert.folder)


def test_a_subclass_is_not_dropped_in_silence(tmp_path):
    class Doubled(tercet.TercetBertForSequenceClassification):
        pass

    with pytest.raises(tercet.TercetError, match=r"subclass Doubled.* tercet.TercetBertForSequenceClassification"):
        convert(small_model("bert", Doubled), tmp_path / "out", to="transformers")


def test_a_wrong_conversion_is_caught_by_the_check(monkeypatch, bert, tmp_path):
    model = small_model("gpt", **FAST_PARTS["gpt"])
    model.model.layers[0].mlp.act = torch.nn.SiLU()  # the config does not record this change
    with pytest.raises(tercet.TercetError, match="outputs differ"):
        as_stock(model)
    with pytest.raises(tercet.TercetError, match="outputs differ"):
        write_ctranslate2(model, hf.AutoTokenizer.from_pretrained(bert.folder), tmp_path)
    with pytest.raises(tercet.TercetError, match="outputs differ"):
        convert(model, tmp_path / "out", to="tercet")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("family", "parts"),
    [
        *[("seq2seq", parts) for parts in ({}, FAST_PARTS["seq2seq"], LEARNED, LLAMA | {"num_key_value_heads": 4})],
        *[("gpt", parts) for parts in ({}, FAST_PARTS["gpt"], LLAMA, VARIANTS["sinusoidal"])],
    ],
)
def test_ctranslate2_writes_what_we_write(family, parts, cli, bert, tmp_path):
    ours = small_model(family, **parts | {"tie_word_embeddings": False, "eos_token_id": 3})
    ours.save_pretrained(tmp_path / "ours")
    hf.AutoTokenizer.from_pretrained(bert.folder).save_pretrained(tmp_path / "ours")
    cli("convert", tmp_path / "ours", folder := str(tmp_path / "out"), "--to", "ctranslate2")
    ids = padded_batch("gpt")["input_ids"][:1]
    tokens = hf.AutoTokenizer.from_pretrained(tmp_path / "ours").convert_ids_to_tokens(ids[0])
    expected = ours.generate(ids, min_new_tokens=8, max_new_tokens=8)[0, -8:].tolist()
    if family == "gpt":
        (result,) = ctranslate2.Generator(folder).generate_batch([tokens], min_length=17, max_length=17)
        assert result.sequences_ids[0][9:17] == expected
    else:
        lengths = {"min_decoding_length": 8, "max_decoding_length": 8}
        (result,) = ctranslate2.Translator(folder).translate_batch([tokens], beam_size=1, **lengths)
        assert result.hypotheses[0] == hf.AutoTokenizer.from_pretrained(bert.folder).convert_ids_to_tokens(expected)


@pytest.mark.parametrize(
    ("kind", "parts"),
    [
        ("TercetBertForPreTraining", {}),
        ("TercetBertForSequenceClassification", FAST_PARTS["bert"]),
        ("TercetBertForQuestionAnswering", VARIANTS["window"]),
    ],
)
@pytest.mark.slow
def test_onnx_takes_any_batch_and_length(kind, parts, cli, tmp_path):
    ours = small_model("bert", getattr(tercet, kind), num_hidden_layers=1, **parts | {"window_layers": [0]})
    ours.save_pretrained(tmp_path / "ours")
    cli("convert", tmp_path / "ours", tmp_path / "out", "--to", "onnx")
    assert tercet.__path__[0].encode() not in (tmp_path / "out/model.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "out/model.onnx")
    assert run_snippet(tmp_path / "out")["inputs"].keys() == {node.name for node in session.get_inputs()}
    for lengths in ((1,), (40, 5, 21, 8, 2)):
        batch = padded_batch("bert", lengths)
        batch |= {"token_type_ids": batch["input_ids"] % 2} if ours.config.type_vocab_size else {}
        found = session.run(None, {name: values.numpy() for name, values in batch.items()})
        close(tuple(map(torch.from_numpy, found)), ours(**batch).to_tuple(), 1e-4)


@pytest.mark.slow
def test_the_source_is_never_the_destination(cli, gpt):
    run = cli("convert", gpt.folder, gpt.folder, "--to", "transformers", "--overwrite_output_dir", status=2)
    assert "would replace the source" in run.err


@pytest.fixture
def gpt_folder(bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt")
    small_model("gpt").save_pretrained(folder)
    hf.AutoTokenizer.from_pretrained(bert.folder).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("to", [name for name in TARGETS if name not in ("onnx", "gguf")])
def test_a_loaded_model_gives_the_files_of_its_folder_and_stays_unchanged(to, gpt_folder, tmp_path, capfd, caplog):
    model = load(gpt_folder)[0].train()
    config = model.config.to_dict()
    hf.logging.enable_progress_bar()  # a command in an earlier test may have turned the bars off
    capfd.readouterr()
    with caplog.at_level(logging.ERROR, "tercet"):
        folders = [
            convert(source, tmp_path / name / "out", to=to) for name, source in (("a", gpt_folder), ("b", model))
        ]
    assert tuple(capfd.readouterr()) == ("", "")
    assert folders == [tmp_path / "a/out", tmp_path / "b/out"]
    from_folder, from_model = ({path.name: path.read_bytes() for path in folder.iterdir()} for folder in folders)
    assert from_model == from_folder
    assert "tokenizer.json" in from_model
    assert not [name for name, content in from_model.items() if str(gpt_folder).encode() in content]
    assert model.training
    assert model.config.to_dict() == config


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("make", [lambda: small_model("seq2seq"), lambda: stock_model("LlamaForCausalLM")])
def test_a_model_made_in_memory_is_converted_with_the_given_tokenizer(make, dtype, bert, tmp_path):
    model = make().to(dtype)
    weights = copy.deepcopy(model.state_dict())
    folder = convert(model, tmp_path, to="tercet", tokenizer=bert.folder)
    converted, tokenizer = load(folder)
    close(converted.lm_head.weight, model.lm_head.weight.float(), 0)
    assert tokenizer.get_vocab() == hf.AutoTokenizer.from_pretrained(bert.folder).get_vocab()
    close(model.state_dict(), weights, 0)


@pytest.mark.slow
def test_the_tokenizer_beside_an_onnx_graph_returns_the_inputs_of_the_graph(bert, tmp_path):
    tokenizer = hf.AutoTokenizer.from_pretrained(bert.folder)
    model = small_model("bert", num_hidden_layers=1, vocab_size=len(tokenizer))  # with segment embeddings
    folder = convert(model, tmp_path, to="onnx", tokenizer=tokenizer)
    inputs = hf.AutoTokenizer.from_pretrained(folder)("red cat", "dog", return_tensors="np")
    (logits,) = onnxruntime.InferenceSession(folder / "model.onnx").run(None, dict(inputs))
    close(torch.from_numpy(logits), model(**tokenizer("red cat", "dog", return_tensors="pt")).logits, 1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"to": "tflite"}, "Unknown target 'tflite'. Choose from: tercet, transformers"),
        ({"to": "ctranslate2", "quantization": "int3"}, "Unknown quantization 'int3'"),
        ({"to": "transformers", "quantization": "int8"}, "--quantization needs --to ctranslate2 or onnx"),
        ({"to": "onnx", "quantization": "q8_0"}, "--quantization needs --to gguf"),
        ({"to": "onnx", "sample_texts": ["red"]}, "needs --quantization, or --to gguf"),
        ({"to": "onnx", "quantization": "int8", "sample_texts": []}, "holds no text"),
        ({"to": "ctranslate2"}, "pass its tokenizer too"),
    ],
)
def test_the_function_refuses_bad_options(options, message, tmp_path):
    with pytest.raises(tercet.TercetError, match=message):
        convert(small_model("gpt"), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_function_protects_existing_folders_and_refuses_a_forecast_model(gpt_folder, tmp_path):
    model, _ = load(gpt_folder)
    with pytest.raises(tercet.TercetError, match="would replace the source"):
        convert(model, gpt_folder, to="transformers", overwrite_output_dir=True)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(tercet.TercetError, match="is not empty"):
        convert(model, tmp_path, to="transformers")
    convert(model, tmp_path, to="transformers", overwrite_output_dir=True)
    assert {"notes.txt", "model.safetensors"} < {path.name for path in tmp_path.iterdir()}
    with pytest.raises(tercet.TercetError, match="is a forecast model"):
        convert(ROOT / "tests/format_1/bare/forecast", tmp_path / "out", to="onnx")


@pytest.mark.parametrize("to", ["ctranslate2", "onnx", "gguf"])
def test_a_missing_extra_is_named_before_its_library_is_imported(to, monkeypatch, tmp_path):
    monkeypatch.setattr("tercet.errors.find_spec", lambda name: None)
    monkeypatch.setitem(sys.modules, f"tercet.export.to_{to}", None)
    with pytest.raises(tercet.TercetError, match=rf"pip install '.\[{to}\]'"):
        convert(small_model("gpt"), tmp_path / "out", to=to)
