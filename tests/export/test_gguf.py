"""`convert --to gguf` without llama.cpp: the file's contents, the checks, the refusals and the Modelfile."""

import copy
import dataclasses
import logging
import re
from functools import cache

import gguf
import pytest
import torch
from gguf_models import CASES, CORPUS, FAST, TEXTS, llama3_tokenizer, own_model, own_tokenizer, qwen_tokenizer
from helpers import ROOT, SMALL, close, small_model, write_lines
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import processors
from transformers import GenerationConfig

import tercet
from tercet.export import to_gguf
from tercet.export.llama_cpp import architectures
from tercet.export.llama_cpp.modelfile import modelfile_text
from tercet.export.llama_cpp.vocabulary import reference_tokenizer, vocabulary_metadata
from tercet.export.to_gguf import write_gguf
from tercet.tokenization.trainers import train_tokenizer


@pytest.fixture
def convert(tmp_path, caplog):
    caplog.set_level(logging.INFO, "tercet")

    def run(model=None, tokenizer=None, name="model.gguf", **options):
        model, tokenizer = model or own_model(**FAST), tokenizer or own_tokenizer()
        return tercet.convert(model, tmp_path / name, to="gguf", tokenizer=tokenizer, **options)

    return run


def value(path, key):
    return gguf.GGUFReader(path).fields[key].contents()


@pytest.mark.parametrize("case", CASES)
def test_each_model_gets_its_architecture_without_a_warning(case, convert, caplog):
    make_model, make_tokenizer, architecture = CASES[case]
    assert value(convert(make_model(), make_tokenizer()), "general.architecture") == architecture
    assert [record.message for record in caplog.records if record.levelno >= logging.WARNING] == []


def test_a_loaded_model_gives_the_file_of_its_folder_and_stays_unchanged(convert, tmp_path):
    model = own_model(**FAST).train()
    model.save_pretrained(tmp_path / "folder")
    before = copy.deepcopy(model.state_dict())
    assert convert(model).read_bytes() == convert(tmp_path / "folder", name="b.gguf", sample_texts="").read_bytes()
    assert model.training
    close(model.state_dict(), before, 0)


def test_q8_0_rounds_the_matrices_whose_rows_are_whole_blocks(convert, caplog):
    model = own_model(**FAST, intermediate_size=48)
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(convert(model, quantization="q8_0")).tensors}
    names = ("blk.0.ffn_up.weight", "blk.0.ffn_down.weight", "blk.0.ffn_norm.weight")
    assert [tensors[name].tensor_type.name for name in names] == ["Q8_0", "F16", "F32"]
    found = torch.tensor(gguf.dequantize(tensors[names[0]].data, gguf.GGMLQuantizationType.Q8_0))
    expected = model.model.layers[0].mlp.up_proj.weight
    assert 0 < (found - expected).abs().max() < expected.abs().max() / 200
    assert 0 < float(re.search(r"probability is ([\d.]+)\.", caplog.text)[1]) < 0.01


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"hidden_act": "gelu"}, "gpt2, lacks hidden_act='gelu'"),
        ({"norm_placement": "post"}, "norm_placement='post'"),
        ({"lm_head_bias": True}, "a bias in lm_head"),
        ({"head_dim": 8}, "head_dim=8"),
        (FAST | {"feed_forward": "gated", "hidden_act": "gelu"}, "qwen3, lacks hidden_act='gelu'"),
        (FAST | {"mlp_bias": True}, "apertus, lacks a bias in down_proj and up_proj"),
        (FAST | {"attention_pattern": "window", "sliding_window": 4}, "attention_pattern='window'"),
        (FAST | {"position_encoding": "relative"}, "position_encoding='relative'"),
        (FAST | {"vocab_size": 300}, "the model has only 300"),
    ],
)
def test_a_model_that_llama_cpp_lacks_is_refused_by_name(fields, cause, convert, tmp_path):
    with pytest.raises(tercet.TercetError, match=cause):
        convert(own_model(**fields))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("family", "kind"), [("bert", None), ("gpt", tercet.TercetGPTForSequenceClassification)])
def test_only_a_gpt_that_generates_is_taken(family, kind, convert):
    with pytest.raises(tercet.TercetError, match="a GPT that generates text"):
        convert(small_model(family, kind))


def ending_in_eos():
    tokenizer = own_tokenizer()
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 3)])
    return tokenizer


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: own_tokenizer(kind="unigram"), "Unigram"),
        (lambda: own_tokenizer(kind="wordpiece"), "WordPiece"),
        (lambda: own_tokenizer(lowercase=True), "--lowercase"),
        (lambda: llama3_tokenizer(r"\w+|\W"), "pre-tokenizer"),
        (ending_in_eos, "frames a prompt as 'a </s>'"),
    ],
)
def test_a_tokenizer_that_llama_cpp_lacks_is_refused_by_name(make, cause, convert):
    with pytest.raises(tercet.TercetError, match=cause):
        convert(tokenizer=make())


@pytest.mark.parametrize("weight", [1e5, float("nan")])
def test_a_weight_that_16_bits_cannot_hold_is_refused(weight, tmp_path):
    with pytest.raises(tercet.TercetError, match=r"output\.weight"):
        write_gguf(
            tmp_path / "a", {"general.architecture": "llama"}, {"output.weight": torch.tensor([[weight]])}, "f16"
        )


@pytest.mark.parametrize("mistake", [{"rotates_neighbours": True}, {"name": "arcee"}])
def test_the_check_finds_a_wrong_layout(mistake, convert, monkeypatch, tmp_path):
    wrong = dataclasses.replace(architectures.find_architecture(own_model(**FAST)), **mistake)
    monkeypatch.setattr(architectures, "ARCHITECTURES", [wrong])
    with pytest.raises(tercet.TercetError, match="outputs differ"):
        convert()
    assert list(tmp_path.iterdir()) == []


def test_the_check_finds_wrong_token_ids(convert, monkeypatch):
    def with_a_space(*arguments):
        return vocabulary_metadata(*arguments) | {"tokenizer.ggml.add_space_prefix": True}

    monkeypatch.setattr(to_gguf, "vocabulary_metadata", with_a_space)
    with pytest.raises(tercet.TercetError, match="other token ids"):
        convert()


@cache
def tokenizer_and_reference():
    tokenizer = own_tokenizer([*CORPUS, *["aa ab  aaab   1 11 121 ==-=\n\n 的的是"] * 9])
    return tokenizer, reference_tokenizer(vocabulary_metadata(tokenizer, len(tokenizer)))


@given(st.lists(st.tuples(st.sampled_from([*"ab12=- \n\t的是😀\u0301", "</s>", "ab"]), st.integers(1, 40)), max_size=8))
def test_a_new_tokenizer_needs_no_splitting_rule(runs):
    tokenizer, reference = tokenizer_and_reference()
    text = "".join(piece * count for piece, count in runs)
    assert reference.encode(text).ids == tokenizer.encode(text)
    assert tokenizer.decode(tokenizer.encode(text)) == text


def test_the_tokenizer_of_a_run_gives_the_same_ids_for_long_numbers(cli, tmp_path):
    text = write_lines(tmp_path / "text.txt", [*CORPUS, *["34 (34)"] * 9, "9934", *TEXTS])
    tercet.train("gpt", train_file=text, output_dir=tmp_path / "model", config_overrides=SMALL, max_steps=1)
    printed = cli("convert", tmp_path / "model", tmp_path / "a.gguf", "--to", "gguf", "--sample_file", text).err
    assert "architecture apertus" in printed
    assert "other token" not in printed


def test_a_tokenizer_that_cuts_long_runs_is_written_with_a_warning(cli, tmp_path):
    own_model(**FAST).save_pretrained(tmp_path / "model")
    train_tokenizer([*CORPUS, *["34 (34)"] * 9], "bpe", 900).save_pretrained(tmp_path / "model")
    sample = write_lines(tmp_path / "sample.txt", [TEXTS[0], "9934", TEXTS[1]])
    printed = cli("convert", tmp_path / "model", tmp_path / "a.gguf", "--to", "gguf", "--sample_file", sample).err
    assert "splits 1 of 3 sample texts into other tokens than the tokenizer, such as '9934'" in printed
    assert "cuts long numbers" in printed


def test_a_qwen_with_another_tokenizer_gets_a_warning_about_ollama(convert, caplog):
    convert(own_model(**FAST | {"feed_forward": "gated", "hidden_act": "silu"}))
    assert "Ollama reads every qwen3 model" in caplog.text


def test_three_end_tokens_are_named_and_a_fourth_is_reported(convert, caplog):
    model = own_model(**FAST)
    model.generation_config.eos_token_id = [3, 4, 5, 6]
    path = convert(model)
    assert [value(path, f"tokenizer.ggml.{role}_token_id") for role in ("eos", "eot", "eom")] == [3, 4, 5]
    assert "stop words: ['<0x02>']" in caplog.text


@pytest.mark.parametrize("room", [1_000, 100_000])
def test_a_full_disk_is_named_and_leaves_the_earlier_file(room, convert, tmp_path):
    resource = pytest.importorskip("resource")
    first = convert().read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    logging.disable()  # pytest keeps what is printed in a file
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(tercet.TercetError, match=r"model\.gguf: file too large"):
            convert(overwrite_output_dir=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        logging.disable(logging.NOTSET)
    assert (tmp_path / "model.gguf").read_bytes() == first
    assert len(list(tmp_path.iterdir())) == 2


def test_a_chat_model_of_format_1_is_written_with_its_template(tmp_path):
    path = tercet.convert(ROOT / "tests/format_1/chat", tmp_path / "chat.gguf", to="gguf")
    assert value(path, "tokenizer.chat_template") == (ROOT / "tests/format_1/chat/chat_template.jinja").read_text()


def test_the_start_token_is_added_only_where_the_chat_template_has_one(convert):
    tokenizer = llama3_tokenizer()
    assert value(convert(tokenizer=tokenizer), "tokenizer.ggml.add_bos_token")
    tokenizer.chat_template = tokenizer.chat_template.removeprefix("{{ bos_token }}")
    assert not value(convert(tokenizer=tokenizer, name="other.gguf"), "tokenizer.ggml.add_bos_token")


def test_existing_files_are_replaced_only_on_request_and_an_edited_modelfile_is_kept(convert, tmp_path):
    first = convert().read_bytes()
    with pytest.raises(tercet.TercetError, match="--overwrite_output_dir"):
        convert()
    with pytest.raises(tercet.TercetError, match="Unigram"):
        convert(tokenizer=own_tokenizer(kind="unigram"), overwrite_output_dir=True)
    assert (tmp_path / "model.gguf").read_bytes() == first
    (tmp_path / "model.Modelfile").write_text("SYSTEM mine")
    assert len(convert(quantization="q8_0", overwrite_output_dir=True).read_bytes()) < len(first)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "model.Modelfile",
        "model.backup.Modelfile",
        "model.gguf",
    ]
    assert (tmp_path / "model.backup.Modelfile").read_text() == "SYSTEM mine"
    assert (tmp_path / "model.Modelfile").read_text().startswith('FROM "./model.gguf"\nTEMPLATE """{{ .Prompt }}"""\n')


@pytest.mark.parametrize("name", ["folder", 'a"b.gguf', "a\nSYSTEM b.gguf"])
def test_the_destination_is_a_file_that_a_modelfile_can_name(name, convert):
    with pytest.raises(tercet.TercetError, match=r"such as model\.gguf"):
        convert(name=name)


def test_the_modelfile_has_the_template_in_go_and_the_sampling_settings():
    generation = GenerationConfig(do_sample=True, temperature=0.6, top_k=20)
    assert modelfile_text("my chat.gguf", qwen_tokenizer(), generation, "") == (
        'FROM "./my chat.gguf"\n'
        'TEMPLATE """{{ if .System }}<|im_start|>system\n{{ .System }}<|im_end|>\n'
        "{{ else }}<|im_start|>system\n"
        'Say {{ "\\x22" }}{{ "\\x7b" }}{{ "\\x7b" }}hi}}{{ "\\x22" }}.<|im_end|>\n{{ end }}'
        '{{ range .Messages }}{{ if eq .Role "user" }}<|im_start|>user\n{{ .Content }}<|im_end|>\n'
        '{{ else if eq .Role "assistant" }}<|im_start|>assistant\n{{ .Content }}<|im_end|>\n{{ end }}{{ end }}'
        '<|im_start|>assistant\n"""\n'
        "PARAMETER temperature 0.6\nPARAMETER top_k 20\nPARAMETER repeat_penalty 1.0\n"
    )


@pytest.mark.parametrize(
    "template",
    ["{% for message in messages %}{{ loop.index }}: {{ message.content }}{% endfor %}", "{{ messages[-1].content }}"],
)
def test_a_template_that_go_cannot_copy_is_left_out_with_a_warning(template, caplog):
    tokenizer = own_tokenizer()
    tokenizer.chat_template = template
    assert "TEMPLATE" not in modelfile_text("a.gguf", tokenizer, GenerationConfig(), "")
    assert "has no TEMPLATE" in caplog.text
