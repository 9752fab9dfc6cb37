"""Small GPTs and tokenizers of each kind that a GGUF file can hold."""

import json
from functools import cache

import torch
import transformers as hf
from helpers import small_model
from stock_models import stock_model
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from tercet.export.checks import BUILT_IN_TEXTS
from tercet.tokenization.special_tokens import set_special_tokens
from tercet.tokenization.trainers import remove_run_limits, train_tokenizer
from tercet.training.setup.recipes import FAMILY_DEFAULTS

FAST = FAMILY_DEFAULTS["gpt"].fast_architecture
TEXTS = [
    "The quick brown fox doesn't jump; THEY'RE asleep.",
    "我很高兴。他是我的朋友，我们去学校吧！",
    "😀 family 👨‍👩‍👧 flag 🇨🇳 ❤️!",
    "混合 mixed 文本，𠮷野家 and Ünïcödé",
    "It costs 1234567.89, or ¥2024100 in 20241001.",
    "def f(x):\n        return  x\t# ============ \r\n\n\n",
    "天地玄黄宇宙洪荒" * 9,
]
CORPUS = [*BUILT_IN_TEXTS, *TEXTS[:2], *TEXTS[4:], "user:\nassistant:\n 4100 34 567 ======"] * 2
CHATML = (
    "{% if messages[0].role != 'system' %}{{ '<|im_start|>system\nSay \"{{hi}}\".<|im_end|>\n' }}{% endif %}"
    "{% for message in messages %}{{ '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
LLAMA3_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    "{{ '<|start_header_id|>' + message.role + '<|end_header_id|>\n\n' + message.content | trim + '<|eot_id|>' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|start_header_id|>assistant<|end_header_id|>\n\n' }}{% endif %}"
)
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
LLAMA3_ROPE = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "original_max_position_embeddings": 32}
LLAMA3_ROPE |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}


def own_tokenizer(corpus=CORPUS, kind="bpe", **options):
    """What a run makes for a new GPT."""
    tokenizer = train_tokenizer(corpus, kind, 900, **options)
    remove_run_limits(tokenizer)
    set_special_tokens(tokenizer, "gpt")
    return tokenizer


@cache
def byte_level_bpe(words=LLAMA3_WORDS):
    backend = Tokenizer(models.BPE(ignore_merges=True))
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(words), "isolated"), to_bytes])
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(vocab_size=800, initial_alphabet=to_bytes.alphabet(), show_progress=False)
    backend.train_from_iterator(CORPUS, trainer)
    return backend.to_str()


def qwen_tokenizer():
    """Qwen's own class, which brings its normalizer and its splitting rule, over a small vocabulary."""
    bpe = json.loads(byte_level_bpe())["model"]
    tokenizer = hf.Qwen2Tokenizer(vocab=bpe["vocab"], merges=list(map(tuple, bpe["merges"])), chat_template=CHATML)
    tokenizer.add_special_tokens({"eos_token": "<|im_end|>", "extra_special_tokens": ["<|im_start|>"]})
    tokenizer.add_tokens(["<think>"])
    return tokenizer


def llama3_tokenizer(words=LLAMA3_WORDS):
    backend = Tokenizer.from_str(byte_level_bpe(words))
    start = "<|begin_of_text|>"
    backend.add_special_tokens([start, "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"])
    specials = [(start, backend.token_to_id(start))]
    backend.post_processor = processors.TemplateProcessing(f"{start} $A", special_tokens=specials)
    return hf.TokenizersBackend(
        tokenizer_object=backend, bos_token=start, eos_token="<|eot_id|>", chat_template=LLAMA3_TEMPLATE
    )


def llama2_tokenizer():
    """SentencePiece's BPE, which marks spaces and puts one before the text."""
    bpe = json.loads(own_tokenizer().backend_tokenizer.to_str())["model"]
    vocabulary = {piece.replace(" ", "▁"): token_id for piece, token_id in bpe["vocab"].items()}
    merges = [(left.replace(" ", "▁"), right.replace(" ", "▁")) for left, right in bpe["merges"]]
    backend = Tokenizer(models.BPE(vocabulary, merges, byte_fallback=True))
    backend.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", vocabulary["<s>"])])
    return hf.TokenizersBackend(tokenizer_object=backend, bos_token="<s>", eos_token="</s>", unk_token="<unk>")


SHAPE = {"vocab_size": 912, "hidden_size": 64, "max_position_embeddings": 128}  # more embeddings than tokens


def own_model(**fields):
    return small_model("gpt", **SHAPE | fields)


def stock(name, **fields):
    torch.manual_seed(0)
    return stock_model(f"{name}ForCausalLM", **SHAPE | fields)


# Each case: the model, its tokenizer, and llama.cpp's name of the architecture.
CASES = {
    "fast": (lambda: own_model(**FAST), own_tokenizer, "apertus"),
    "fast without qk_norm": (
        lambda: own_model(**FAST | {"qk_norm": False}),
        lambda: own_tokenizer(kind="char"),
        "arcee",
    ),
    "paper": (lambda: own_model(position_offset=2, mlp_bias=False), own_tokenizer, "gpt2"),
    "llama2": (lambda: stock("Llama", attention_bias=True, mlp_bias=True), llama2_tokenizer, "llama"),
    "llama3": (lambda: stock("Llama", rope_parameters=dict(LLAMA3_ROPE)), llama3_tokenizer, "llama"),
    "qwen2": (lambda: stock("Qwen2", tie_word_embeddings=True), qwen_tokenizer, "qwen2"),
    "qwen3": (lambda: stock("Qwen3", head_dim=32), qwen_tokenizer, "qwen3"),
}
