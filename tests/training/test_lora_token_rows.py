"""LoRA on a base model that, like Qwen2.5's, has never learnt the token that closes a reply."""

import json

import peft
import pytest
import torch.nn.functional as F
from helpers import close, padded_batch, small_model, write_lines
from safetensors.torch import load_file
from stock_models import stock_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoModelForCausalLM, TokenizersBackend

import tercet
from tercet.architectures.loading import load
from tercet.training.lora.adapters import Lora

CHATML = (
    "{% for message in messages %}{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
QUESTION = [{"role": "user", "content": "hi"}]


def base_model(folder, tied=True, end="<|endoftext|>"):
    """Save a model whose unused tokens all have one row, so that no hidden state can prefer one of them."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({letter: index for index, letter in enumerate(letters)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    tokenizer = TokenizersBackend(tokenizer_object=backend, eos_token="<|endoftext|>", chat_template=CHATML)
    tokenizer.add_special_tokens({"extra_special_tokens": ["<|unused|>", "<|im_start|>", "<|im_end|>"]})
    fields = {"vocab_size": len(tokenizer) + 12, "max_position_embeddings": 80, "tie_word_embeddings": tied}
    model = stock_model("Qwen2ForCausalLM", **fields, eos_token_id=tokenizer.convert_tokens_to_ids(end))
    first_unused = tokenizer.convert_tokens_to_ids("<|unused|>")
    for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
        layer.weight.data[first_unused:] = layer.weight.data[first_unused].clone()
    model.save_pretrained(folder / "base")
    tokenizer.save_pretrained(folder / "base")
    return tokenizer


def fine_tune(folder, name="run", **options):
    file = write_lines(folder / "chat.jsonl", [{"messages": [*QUESTION, {"role": "assistant", "content": "yes"}]}] * 8)
    given = {"train_file": file, "validation_file": file, "lora_r": 4, "learning_rate": 0.01, "precision": "fp32"}
    given |= {"model_name_or_path": folder / "base", "batch_tokens": 80, "max_seq_length": 40}
    return tercet.train("gpt", output_dir=folder / name, **given | options)


@pytest.mark.parametrize("tied", [True, False])
def test_the_model_learns_to_stop_and_so_does_its_adapter_in_peft(tied, tmp_path):
    tokenizer = base_model(tmp_path, tied)
    fine_tune(tmp_path, max_steps=60)
    merged, _ = load(str(tmp_path / "run"))
    prompt = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True, return_tensors="pt")
    output = merged.generate(**prompt, do_sample=False, max_new_tokens=20)
    assert tokenizer.decode(output[0, prompt["input_ids"].shape[1] :]) == "yes<|im_end|>"

    stock = AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    for ours, before in zip(
        (merged.model.embed_tokens, merged.lm_head), (stock.model.embed_tokens, stock.lm_head), strict=True
    ):
        changed = (ours.weight != before.weight).any(1).nonzero()[:, 0]
        assert tokenizer.convert_ids_to_tokens(changed) == ["<|im_start|>", "<|im_end|>"]
    close(peft.PeftModel.from_pretrained(stock, tmp_path / "run/adapter")(output).logits, merged(output).logits, 1e-4)


@pytest.mark.slow
def test_a_run_with_rows_resumes_bit_for_bit(tmp_path):
    base_model(tmp_path)
    fine_tune(tmp_path, max_steps=4, save_steps=2)
    tercet.train(
        "gpt", output_dir=tmp_path / "resumed", resume_from_checkpoint=tmp_path / "run/checkpoints/step-00000002"
    )
    for file in ("model.safetensors", "adapter/adapter_model.safetensors"):
        close(load_file(tmp_path / "resumed" / file), load_file(tmp_path / "run" / file), 0)


def test_a_model_that_knows_the_closing_token_keeps_its_rows(tmp_path):
    base_model(tmp_path, end="<|im_end|>")
    fine_tune(tmp_path, max_steps=1)
    assert json.loads((tmp_path / "run/adapter/adapter_config.json").read_text())["trainable_token_indices"] is None


@pytest.mark.parametrize("tied", [True, False])
def test_the_loss_in_chunks_and_its_gradients_are_those_of_tables_that_learn_whole(tied, monkeypatch):
    monkeypatch.setattr("tercet.modeling.losses.linear_cross_entropy.rows_per_chunk", lambda classes, on_cpu: 4)
    batch = padded_batch("gpt", lengths=(9, 9))
    token_ids = sorted(set(batch["input_ids"][0, 3:6].tolist()))
    whole, model = (small_model("gpt", tie_word_embeddings=tied) for _ in range(2))
    Lora(2, 4, ("q_proj",), token_ids=tuple(token_ids)).add_to(model)
    pairs = [(model.model.embed_tokens, whole.model.embed_tokens), (model.lm_head, whole.lm_head)]
    for ours, theirs in pairs[: 1 if tied else 2]:
        theirs.weight.data[token_ids] += ours.lora_rows.data.normal_()

    logits = whole(**batch).logits[:, :-1]
    expected = F.cross_entropy(logits.flatten(0, 1), batch["input_ids"][:, 1:].flatten(), label_smoothing=0.1)
    monkeypatch.setattr(type(model.lm_head), "forward", None)  # which would make all logits at once
    loss = model(**batch, labels=batch["input_ids"], loss_only=True, smoothing=0.1).loss
    (loss + expected).backward()
    close(loss, expected)
    for ours, theirs in pairs:
        close(ours.lora_rows.grad, theirs.weight.grad[token_ids])
        assert ours.weight.grad is None
