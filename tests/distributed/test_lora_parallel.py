"""LoRA in two real processes, against one."""

import json
import os

import pytest
import torch
from every_task import KINDS, TEXTS
from helpers import LOOPBACK, ROOT, close, run_python, write_lines
from safetensors.torch import load_file
from stock_models import stock_model
from transformers import AutoTokenizer

import tercet

pytestmark = pytest.mark.slow

MODES = {"ddp": {}, "fsdp": {"fsdp": True}, "stages": {"pipeline_stages": 2}}
EXACT = {"lora_r": 3, "max_steps": 4, "save_steps": 2, "learning_rate": 0.01, "precision": "fp32", "batch_tokens": 160}
EXACT |= {"max_seq_length": 40, "config_overrides": "dropout=0,attention_dropout=0"}
CASES = {
    "chat": ("LlamaForCausalLM", "chat", {"gradient_checkpointing": True}),
    "text-classification": ("BertForMaskedLM", "fill-mask", {"lora_target_modules": "q_proj,v_proj"}),
    "fill-mask": ("BertForMaskedLM", "fill-mask", {}),  # whose ends share a frozen embedding
}
ADAPTER = "adapter/adapter_model.safetensors"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds each case from a bf16 model: alone, in each mode, and resumed in that mode."""
    folder = tmp_path_factory.mktemp("lora")
    runs = []
    for kind, (stock, tokenizer_name, more) in CASES.items():
        task, row, _ = KINDS[kind]
        base = folder / f"{kind}-base"
        tokenizer = AutoTokenizer.from_pretrained(ROOT / "tests/format_1" / tokenizer_name)
        tokenizer.save_pretrained(base)
        # The chat model has another end token than its template, so the rows of that token learn too.
        ends = {"eos_token_id": tokenizer.eos_token_id + 1, "tie_word_embeddings": True} if kind == "chat" else {}
        stock_model(stock, vocab_size=len(tokenizer), **ends).to(torch.bfloat16).save_pretrained(base)
        rows = write_lines(folder / f"{kind}.jsonl", map(row, TEXTS))
        options = EXACT | more | {"model_name_or_path": str(base), "train_file": rows}
        tercet.train(task, output_dir=folder / kind, **options)
        for mode, flags in MODES.items():
            unbroken = folder / f"{kind}-{mode}"
            resumed = {"resume_from_checkpoint": str(unbroken / "checkpoints/step-00000002")}
            runs.append((task, options | flags | {"output_dir": str(unbroken)}))
            runs.append((task, resumed | flags | {"output_dir": f"{unbroken}-resumed"}))
    (folder / "runs.json").write_text(json.dumps(runs))
    run_python(ROOT / "tests/forked_runs.py", folder / "runs.json", env=os.environ | LOOPBACK)
    return folder


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", CASES)
def test_two_processes_learn_the_adapter_of_one_and_resume_bit_for_bit(kind, mode, folder):
    one, two = (json.loads((folder / name / "metrics.json").read_text()) for name in (kind, f"{kind}-{mode}"))
    assert (two["world_size"], two["parameters"]) == (2, one["parameters"])
    assert two["adapter_loss"] == pytest.approx(one["adapter_loss"], abs=1e-4)
    close(load_file(folder / f"{kind}-{mode}" / ADAPTER), load_file(folder / kind / ADAPTER), 1e-3)
    for file in (ADAPTER, "model.safetensors"):
        close(load_file(folder / f"{kind}-{mode}-resumed" / file), load_file(folder / f"{kind}-{mode}" / file), 0)


@pytest.mark.parametrize("mode", MODES)
def test_a_checkpoint_of_two_processes_resumes_in_one(mode, folder, tmp_path):
    tercet.train("gpt", output_dir=tmp_path, resume_from_checkpoint=folder / f"chat-{mode}/checkpoints/step-00000002")
    close(load_file(tmp_path / ADAPTER), load_file(folder / "chat" / ADAPTER), 1e-3)
