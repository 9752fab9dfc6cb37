"""A chat model's reply comes whole, without an empty reasoning part, and with its system message in view."""

import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import TokenizersBackend

import tercet

TEMPLATE = "{% for message in messages %}{{ message.role[0] }}:{{ message.content }};{% endfor %}a:"


def chat_model(answer, window):
    """Return a model that always gives `answer`, its tokenizer, and the list of the prompts that the model reads."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({letter: index for index, letter in enumerate(letters)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    tokenizer = TokenizersBackend(tokenizer_object=backend, eos_token="</s>", chat_template=TEMPLATE)
    tokenizer.add_tokens(["<think>", "</think>"])
    end = tokenizer.eos_token_id
    config = tercet.TercetGPTConfig(
        vocab_size=len(tokenizer),
        hidden_size=16,
        num_attention_heads=1,
        num_hidden_layers=1,
        max_position_embeddings=window,
        eos_token_id=end,
    )
    model = tercet.TercetGPTForCausalLM(config)
    prompts = []

    def generate(inputs, max_length, **options):
        prompts.append(tokenizer.decode(inputs[0]))
        return torch.tensor([[*inputs[0].tolist(), *tokenizer.encode(answer), end][:max_length]])

    model.generate = generate
    return model, tokenizer, prompts


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("<think>\n\n</think>\n\nYes.", "Yes."),
        ("<think>Hm.</think>Yes.", "<think>Hm.</think>Yes."),
        ("long " * 100, "long " * 100),
    ],
    ids=["empty reasoning", "reasoning", "long"],
)
def test_a_reply_comes_whole_and_without_empty_reasoning(answer, expected):
    model, tokenizer, _ = chat_model(answer, window=1024)
    assert tercet.generate(model, "Well?", tokenizer=tokenizer) == expected


def test_a_long_conversation_loses_its_oldest_turns_and_keeps_its_system_message(caplog):
    model, tokenizer, prompts = chat_model("ok", window=64)
    messages = [{"role": ("user", "assistant")[turn % 2], "content": f"turn {turn}"} for turn in range(9)]
    assert tercet.generate(model, messages, tokenizer=tokenizer, system="Be brief") == "ok"
    assert prompts == ["s:Be brief;u:turn 6;a:turn 7;u:turn 8;a:"]
    assert not caplog.text
