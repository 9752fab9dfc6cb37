"""GGUF files in the real llama.cpp, and an export in `transformers serve`."""

import re
import sys
from pathlib import Path

import pytest
import torch
import transformers as hf
from gguf_models import CASES, CORPUS, FAST, TEXTS, own_model, own_tokenizer
from helpers import CHINESE, sentences, write_lines
from servers import llama_server, serving

import tercet
from tercet.tasks.causal_lm.generation import reply

pytestmark = pytest.mark.slow
DIALOGUE = [
    {"role": "user", "content": "你好 😀"},
    {"role": "assistant", "content": "Hello!"},
    {"role": "user", "content": "What is the capital of France?"},
]


def check_token_ids(post, tokenizer, texts=TEXTS):
    for text in texts:
        assert post("/tokenize", content=text, add_special=True)["tokens"] == tokenizer.encode(text), text
    if tokenizer.chat_template:
        prompt = post("/apply-template", messages=DIALOGUE)["prompt"]
        expected = tokenizer.apply_chat_template(DIALOGUE, add_generation_prompt=True)["input_ids"]
        assert post("/tokenize", content=prompt, add_special=True)["tokens"] == expected


@torch.no_grad()
def check_greedy_tokens(post, model, tokenizer, prompt, banned=()):
    """Each of llama.cpp's 20 tokens is the model's most likely one after those before, and has the same probability."""
    options = {"temperature": 0, "logit_bias": [[token_id, False] for token_id in banned], "return_tokens": True}
    found = post("/completion", prompt=prompt, n_predict=20, n_probs=1, **options)
    ids = tokenizer.encode(prompt)
    log_probabilities = model(torch.tensor([ids + found["tokens"]])).logits[0, len(ids) - 1 : -1].log_softmax(-1)
    highest = [step["top_logprobs"][0]["logprob"] for step in found["completion_probabilities"]]
    assert highest == pytest.approx(log_probabilities.amax(-1).tolist(), abs=0.02)
    log_probabilities[:, list(banned)] = -torch.inf
    assert found["tokens"] == log_probabilities.argmax(-1).tolist()
    assert len(found["tokens"]) == 20


def not_text(model, tokenizer):
    """The tokens that would end the text early, and the lone bytes, for which llama-server answers with an error."""
    texts = tokenizer.batch_decode(
        [[token_id] for token_id in range(model.config.vocab_size)], skip_special_tokens=True
    )
    return [token_id for token_id, text in enumerate(texts) if not text or re.search("\ufffd|<0x", text)]


@pytest.mark.parametrize("case", CASES)
def test_each_architecture_gives_the_same_ids_and_greedy_tokens(case, tmp_path):
    make_model, make_tokenizer, _ = CASES[case]
    model, tokenizer = make_model(), make_tokenizer()
    with llama_server(tercet.convert(model, tmp_path / "model.gguf", to="gguf", tokenizer=tokenizer)) as post:
        check_token_ids(post, tokenizer, [*TEXTS, *CORPUS])
        check_greedy_tokens(post, model, tokenizer, TEXTS[0], not_text(model, tokenizer))


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_real_model_gives_the_same_ids_and_greedy_tokens(name, cli, tmp_path):
    cli("convert", name, tmp_path / "model.gguf", "--to", "gguf")
    model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    with llama_server(tmp_path / "model.gguf") as post:
        check_token_ids(post, tokenizer)
        check_greedy_tokens(post, model, tokenizer, "The history of the printing press began")


def test_a_vocabulary_without_a_space_or_with_a_nul_or_the_mark_for_spaces_loads(tmp_path):
    tokenizer = own_tokenizer(["天地玄黄▁▁宇宙\0洪荒\0\0"] * 3)
    path = tercet.convert(own_model(**FAST), tmp_path / "model.gguf", to="gguf", tokenizer=tokenizer)
    with llama_server(path) as post:
        check_token_ids(post, tokenizer)
        assert post("/detokenize", tokens=tokenizer.encode(TEXTS[3]))["content"] == TEXTS[3]


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    """A GPT with the default architecture and tokenizer, which has learnt to answer in Chinese."""
    folder = tmp_path_factory.mktemp("chat")
    pairs = [(" ".join(words), "".join(map(CHINESE.get, words)) + " 😀") for words in sentences(400)]
    rows = [{"messages": [{"role": "user", "content": a}, {"role": "assistant", "content": b}]} for a, b in pairs]
    options = {"config_overrides": "hidden_size=64,num_attention_heads=2,num_hidden_layers=2", "max_steps": 120}
    tercet.train("gpt", train_file=write_lines(folder / "chat.jsonl", rows), output_dir=folder / "model", **options)
    return folder / "model"


def load(folder):
    return hf.AutoModelForCausalLM.from_pretrained(folder), hf.AutoTokenizer.from_pretrained(folder)


QUESTION = [{"role": "user", "content": "blue cat sings here"}]


@pytest.mark.parametrize("quantization", [None, "q8_0"])
def test_llama_server_answers_as_a_model_from_scratch_does(quantization, chat, tmp_path):
    model, tokenizer = load(chat)
    with llama_server(tercet.convert(chat, tmp_path / "chat.gguf", to="gguf", quantization=quantization)) as post:
        answer = post("/v1/chat/completions", messages=QUESTION, temperature=0, max_tokens=30)["choices"][0]
        check_token_ids(post, tokenizer)
        if quantization is None:
            check_greedy_tokens(post, model, tokenizer, "user:\nred dog", not_text(model, tokenizer))
    assert answer["message"]["content"] == reply(model, tokenizer, QUESTION, 30, do_sample=False) == "蓝猫唱这 😀"
    assert answer["finish_reason"] == "stop"


def test_transformers_serve_answers_as_a_model_from_scratch_does(chat, tmp_path):
    folder = tercet.convert(chat, tmp_path / "stock", to="transformers")
    program = Path(sys.executable).with_name("transformers")
    with serving(program, "serve", folder, "--device", "cpu", HF_HUB_DISABLE_UPDATE_CHECK="1") as post:
        found = post("/v1/chat/completions", model=str(folder), messages=QUESTION, temperature=0, max_tokens=30)
    assert found["choices"][0]["message"]["content"] == reply(*load(chat), QUESTION, 30, do_sample=False)
