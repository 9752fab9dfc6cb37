"""Dialogues under templates for tools, and under one that, like Qwen3's, keeps only the last `<think>` part."""

import pytest
from helpers import write_lines
from stock_models import stock_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoTokenizer, TokenizersBackend

import tercet
from tercet.tasks.causal_lm.reader import Dialogue
from tercet.tasks.causal_lm.template import check_nothing_is_dropped, encode_dialogue
from tercet.tokenization.special_tokens import CHAT_TEMPLATE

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


WITH_TOOLS = (
    "{% for tool in tools or [] %}<|im_start|>tool {{ tool.function | tojson }}<|im_end|>{% endfor %}"
    "{% for message in messages %}<|im_start|>{{ message.role }} {{ message.content }}"
    "{% for call in message.tool_calls %}[{{ call.function.name }} {{ call.function.arguments | tojson }}]{% endfor %}"
    "<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant {% endif %}"
)
TOOLS = [{"type": "function", "function": {"name": "stock", "description": "Counts"}}]
CALL = {"type": "function", "function": {"name": "stock", "arguments": {"item": "壶"}}}
MESSAGES = [
    {"role": "system", "content": "Sell."},
    {"role": "user", "content": "Kettles?"},
    {"role": "assistant", "content": "Go away.", "weight": 0},
    {"role": "user", "content": "Please."},
    {"role": "assistant", "content": "Wait.", "tool_calls": [CALL, CALL]},
    {"role": "tool", "content": "3"},
    {"role": "assistant", "content": "Yes."},
]
THOUGHTFUL = [*MESSAGES[:-1], MESSAGES[-1] | {"reasoning_content": "Three."}]


def test_the_loss_is_on_the_replies_and_their_calls_only():
    tokenizer, dialogue = base_tokenizer(WITH_TOOLS), Dialogue(MESSAGES, TOOLS)
    check_nothing_is_dropped(tokenizer, [dialogue])
    ((ids, labels),) = encode_dialogue(tokenizer, dialogue)
    assert ids == tokenizer.apply_chat_template(MESSAGES, tools=TOOLS, return_dict=False)
    learnt = tokenizer.decode([label for label in labels if label >= 0])
    assert learnt == 'Wait.[stock {"item": "壶"}][stock {"item": "壶"}]<|im_end|>Yes.<|im_end|>'


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("tools or []", "[]", "leave out the definitions of tools"),
        ("in message.tool_calls", "in (message.tool_calls or [])[:1]", "leave out a tool call"),
        ("in messages", "in messages if message.role != 'tool'", "leave out a message of the role tool"),
        ("in messages", "in messages if message.role != 'system'", "leave out a message of the role system"),
        ("message.content", "'' if message.tool_calls else message.content", "leave out the text beside a tool call"),
        ("message.content", "raise_exception('No system role')", r"refuses a dialogue \(system, .*No system role"),
        ("", "", "leave out the reasoning"),
    ],
)
def test_a_template_that_would_drop_a_part_is_refused(old, new, cause):
    with pytest.raises(tercet.TercetError, match=cause):
        check_nothing_is_dropped(base_tokenizer(WITH_TOOLS.replace(old, new)), [Dialogue(THOUGHTFUL, TOOLS)])


def test_a_pretrained_model_trains_on_tools_once_its_tokenizer_has_a_template_for_them(tmp_path):
    file = write_lines(tmp_path / "a.jsonl", [{"messages": MESSAGES, "tools": TOOLS}])
    options = {"train_file": file, "validation_file": file, "max_steps": 1, "output_dir": tmp_path / "a"}
    base = checkpoint(tmp_path / "base")
    with pytest.raises(tercet.TercetError, match=r"definitions of tools and a tool call\..*--tokenizer_name"):
        tercet.train("gpt", model_name_or_path=base, **options)
    base_tokenizer(WITH_TOOLS).save_pretrained(tmp_path / "tokenizer")
    tercet.train("gpt", model_name_or_path=base, tokenizer_name=tmp_path / "tokenizer", **options)
    assert AutoTokenizer.from_pretrained(tmp_path / "a").chat_template == WITH_TOOLS


def test_a_new_models_template_and_tokenizer_hold_every_part(tmp_path):
    file = write_lines(tmp_path / "a.jsonl", [{"messages": THOUGHTFUL, "tools": TOOLS}] * 4)
    options = {"train_file": file, "validation_file": file, "max_steps": 1, "tokenizer_type": "char"}
    tercet.train("gpt", output_dir=tmp_path / "a", **options)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "a")
    assert tokenizer.chat_template == CHAT_TEMPLATE
    ((ids, labels),) = encode_dialogue(tokenizer, Dialogue(THOUGHTFUL, TOOLS))
    assert tokenizer.decode(ids) == tokenizer.apply_chat_template(THOUGHTFUL, tools=TOOLS, tokenize=False)
    call = '<tool_call>{"name": "stock", "arguments": {"item": "壶"}}</tool_call>'
    learnt = tokenizer.decode([label for label in labels if label >= 0], skip_special_tokens=True)
    assert learnt == f"Wait.{call}{call}<think>Three.</think>Yes."
