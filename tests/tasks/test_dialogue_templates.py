"""Dialogues under a template that, like Qwen3's, keeps the `<think>` part of the last reply only."""

import pytest
from helpers import write_lines
from stock_models import stock_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import TokenizersBackend

import tercet
from tercet.tasks.causal_lm.chat import encode_dialogue
from tercet.tasks.causal_lm.reader import Dialogue

THINKING_TEMPLATE = (
    "{% for message in messages %}"
    "{% set parts = message.content.split('</think>') %}"
    "{{ '<|im_start|>' + message.role + '\\n' }}"
    "{% if message.role == 'assistant' and loop.last %}{{ parts[0] if parts[1:] else '<think>' }}</think>{% endif %}"
    "{{ parts[-1] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


def base_tokenizer(template=THINKING_TEMPLATE):
    """As in Qwen's base models, the end token is not the token that closes a turn."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({letter: index for index, letter in enumerate(letters)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    tokenizer = TokenizersBackend(tokenizer_object=backend, eos_token="<|endoftext|>", chat_template=template)
    tokenizer.add_special_tokens({"extra_special_tokens": ["<|im_start|>", "<|im_end|>"]})
    tokenizer.add_tokens(["<think>", "</think>"])
    return tokenizer


def turns(*texts):
    return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]


def checkpoint(folder):
    tokenizer = base_tokenizer()
    shape = {"vocab_size": len(tokenizer) + 3, "head_dim": 16, "num_hidden_layers": 2, "max_position_embeddings": 200}
    stock_model("Qwen3ForCausalLM", **shape, eos_token_id=tokenizer.eos_token_id).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def test_each_reply_is_scored_once_after_the_prompt_that_it_has_in_use():
    tokenizer, messages = base_tokenizer(), turns("hi", "<think>hm</think>yes", "and?", "no", "why?", "so")
    sequences = encode_dialogue(tokenizer, Dialogue(messages))
    replies = [tokenizer.decode([label for label in labels if label >= 0]) for _, labels in sequences]
    assert replies == [
        f"{text}<|im_end|>\n" for text in ("<think>hm</think>yes", "<think></think>no", "<think></think>so")
    ]
    for (ids, labels), turn in zip(sequences, (1, 3, 5), strict=True):
        prompt = tokenizer.apply_chat_template(messages[:turn], add_generation_prompt=True, return_dict=False)
        assert ids[: labels.count(-100)] == prompt
        assert ids == tokenizer.apply_chat_template(messages[: turn + 1], return_dict=False)


def test_a_template_that_drops_its_own_prompt_is_refused():
    tokenizer = base_tokenizer(THINKING_TEMPLATE.replace("'<|im_start|>assistant\\n'", "'Reply now:'"))
    with pytest.raises(tercet.TercetError, match="does not write a reply after the prompt"):
        encode_dialogue(tokenizer, Dialogue(turns("hi", "yes")))


def test_a_model_learns_every_turn_and_stops_where_the_turn_ends(tmp_path):
    messages = turns("hi", "yes", "and?", "no")
    file = write_lines(tmp_path / "chat.jsonl", [{"messages": messages}] * 20)
    options = {"train_file": file, "validation_file": file, "max_steps": 50, "learning_rate": 1e-2, "batch_tokens": 200}
    metrics = tercet.train(
        "gpt", model_name_or_path=checkpoint(tmp_path / "base"), output_dir=tmp_path / "a", **options
    )
    assert metrics["train_examples"] == 20
    replies = tercet.generate(tmp_path / "a", [messages[:1], messages[:3]], temperature=0, max_new_tokens=12)
    assert [reply.rpartition("</think>")[2] for reply in replies] == ["yes", "no"]


def test_a_dialogue_whose_late_turns_do_not_fit_is_counted_once_as_cut(tmp_path):
    file = write_lines(tmp_path / "chat.jsonl", [{"messages": turns("hi", "yes", "a" * 50, "no", "b", "so")}] * 6)
    options = {
        "train_file": file,
        "validation_file": write_lines(tmp_path / "v.jsonl", [{"messages": turns("a", "b")}]),
    }
    options |= {"max_steps": 1, "max_seq_length": 40}
    metrics = tercet.train(
        "gpt", model_name_or_path=checkpoint(tmp_path / "base"), output_dir=tmp_path / "a", **options
    )
    assert list(metrics["cut"].values()) == [6]
    assert not metrics["skipped"]
