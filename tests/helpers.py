"""Small models, generated corpora and the real ones."""

import gzip
import json
import os
import random
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from accelerate import Accelerator

import tercet
from tercet.distributed.launch import detect_machine
from tercet.training.run import prepare
from tercet.training.setup.request import parse_request

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("TERCET_DATA", ROOT.parent / "shared/data"))
needs_kernels = pytest.mark.skipif(sys.platform != "linux", reason="the CPU kernels are built on Linux only")

CLASSES = {
    "seq2seq": tercet.TercetSeq2SeqForConditionalGeneration,
    "bert": tercet.TercetBertForMaskedLM,
    "gpt": tercet.TercetGPTForCausalLM,
}
# Between them, every part that a config can name.
VARIANTS = {
    "published": {},
    "rotary": {
        "position_encoding": "rotary",
        "norm_placement": "pre",
        "norm_type": "rmsnorm",
        "feed_forward": "gated",
        "hidden_act": "silu",
        "qk_norm": True,
        "num_key_value_heads": 2,
    },
    "sinusoidal": {"position_encoding": "sinusoidal", "norm_placement": "post", "tie_word_embeddings": False},
    "no_positions": {"position_encoding": "none", "hidden_act": "relu2", "embedding_norm": True},
    "window": {
        "position_encoding": "learned",
        "attention_pattern": "window",
        "sliding_window": 3,
        "window_layers": [1],
    },
}
SMALL = "hidden_size=32,num_attention_heads=2"
WORDS = ["red", "green", "blue", "cat", "dog", "bird", "runs", "sleeps", "sings", "today", "here", "slowly"]
CHINESE = dict(zip(WORDS, "红绿蓝猫狗鸟跑睡唱今这慢", strict=True))


def randomize(model):
    """Norms start at 1 and biases at 0, where a swapped or missing one would go unnoticed."""
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.add_(0.1 * torch.randn_like(parameter))
    return model.eval()


def small_model(family, kind=None, **fields):
    kind = kind or CLASSES[family]
    depths = {"encoder_layers": 2, "decoder_layers": 3} if family == "seq2seq" else {"num_hidden_layers": 2}
    shape = {"vocab_size": 50, "hidden_size": 32, "num_attention_heads": 4, "max_position_embeddings": 40, **depths}
    torch.manual_seed(0)
    return randomize(kind(kind.config_class(**shape | {"pad_token_id": 0} | fields)))


def padded_batch(family, lengths=(9, 5, 7), vocabulary=50):
    generator = torch.Generator().manual_seed(1)
    mask = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).long()
    batch = {"input_ids": torch.randint(5, vocabulary, mask.shape, generator=generator) * mask, "attention_mask": mask}
    if family == "seq2seq":
        batch["decoder_input_ids"] = torch.randint(5, vocabulary, mask.shape, generator=generator)
    return batch


def close(ours, theirs, tolerance=1e-5):
    torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=tolerance)


def prepared_run(task, **options):
    """All that a run builds before its first step."""
    request = parse_request(task, {"output_dir": "unused", **options})
    return prepare(request, detect_machine(Accelerator(), request.runtime))


def corpus(name):
    if not (DATA / name).exists():
        stop = pytest.fail if os.environ.get("TERCET_REQUIRE_DATA") else pytest.skip
        stop(f"the real corpora are not in {DATA}; set TERCET_DATA")
    return str(DATA / name)


def corpus_text(name):
    return gzip.decompress(Path(corpus(name)).read_bytes()).decode("utf-8-sig")


def sentences(count, seed=0):
    """A colour, an animal, a verb and an adverb."""
    generator = random.Random(seed)
    return [[generator.choice(WORDS[start : start + 3]) for start in range(0, 12, 3)] for _ in range(count)]


def write_lines(path, lines):
    text = "".join((line if isinstance(line, str) else json.dumps(line, ensure_ascii=False)) + "\n" for line in lines)
    path.write_text(text, encoding="utf-8", newline="")
    return str(path)


def run_python(*arguments, check=True, **options):
    result = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, encoding="utf-8", timeout=300, **options
    )
    assert not check or result.returncode == 0, result.stderr
    return result


WITHOUT_TERCET = "import sys; sys.modules['tercet'] = None\n"


def snippet_of(card):
    return card.partition("```python\n")[2].partition("```")[0]


LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def accelerate_launch(task, options, settings, port):
    """Python's arguments for two processes."""
    launch = f"-m accelerate.commands.launch {settings} --num_processes 2 --main_process_port {port}"
    flags = [f"--{name}={value}" for name, value in options.items()]
    return [*launch.split(), "--main_process_ip", "127.0.0.1", str(ROOT / f"scripts/train_{task}.py"), *flags]
