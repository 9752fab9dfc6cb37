"""Windowed and hashed attention: how they grow, how they compare, and whether they carry an answer a long way."""

import statistics
import time
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
import transformers as hf
from harness import Figures, Places, main, spread
from trials import apart, resident_growth

import tercet
from tercet.kernels.apply import fused_operations

REPEATS = 3
SIZE = {"vocab_size": 256, "hidden_size": 128, "num_attention_heads": 4}
LAYERS, INNER, REACH = 4, 512, 256
PATTERNS: dict[str, dict[str, Any]] = {
    "full": {},
    "window": {"attention_pattern": "window", "sliding_window": REACH, "global_tokens": 1},
    "lsh": {"attention_pattern": "lsh"},
}


def _model(kind: str, length: int) -> hf.PreTrainedModel:
    """All without dropout. The stock ones have our window, and our rounds, chunks and buckets."""
    if kind == "longformer":
        shape = {"num_hidden_layers": LAYERS, "intermediate_size": INNER, "max_position_embeddings": length + 2}
        dropouts = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
        return hf.LongformerForMaskedLM(hf.LongformerConfig(**SIZE, **shape, **dropouts, attention_window=2 * REACH))
    if kind == "reformer":
        shape = {"attn_layers": ["lsh"] * LAYERS, "feed_forward_size": INNER, "attention_head_size": 32}
        hashing = {"num_hashes": 2, "lsh_attn_chunk_length": 64, "num_buckets": length // 32}
        rest = {"hidden_dropout_prob": 0.0, "axial_pos_embds": False, "max_position_embeddings": length}
        return hf.ReformerForMaskedLM(hf.ReformerConfig(**SIZE, **shape, **hashing, **rest))
    shape = {"num_hidden_layers": LAYERS, "max_position_embeddings": length, "dropout": 0, "attention_dropout": 0}
    return tercet.TercetBertForMaskedLM(tercet.TercetBertConfig(**SIZE, **shape, **PATTERNS[kind]))


def _step(kind: str, length: int) -> Figures:
    """Forward and backward on one text, with full logits on both sides."""
    model = _model(kind, length).train()

    def step(length: int) -> float:
        ids, started = torch.randint(5, SIZE["vocab_size"], (1, length)), time.perf_counter()
        marked = {"global_attention_mask": (torch.arange(length) == 0)[None].long()} if kind == "longformer" else {}
        with fused_operations(model) if kind in PATTERNS else nullcontext():  # as in a training run
            model(input_ids=ids, labels=ids, **marked).loss.backward()
        return time.perf_counter() - started

    step(128)  # loads what the libraries load late
    megabytes = resident_growth(lambda: step(length)) / 1e6
    return {"seconds": statistics.median(step(length) for _ in range(3)), "megabytes": megabytes}


def _ratios(one: tuple[str, int], other: tuple[str, int]) -> Figures:
    turns = [(apart(_step, *one), apart(_step, *other)) for _ in range(REPEATS)]
    return {name: spread([first[name] / second[name] for first, second in turns]) for name in ("seconds", "megabytes")}


def growth(places: Places) -> Figures:
    figures = {kind: _ratios((kind, 16_384), (kind, 2048)) for kind in ("window", "lsh")}
    return figures | {"met": all(ratio["median"] <= 9 for row in figures.values() for ratio in row.values())}


def against_full(places: Places) -> Figures:
    figures = _ratios(("full", 8192), ("window", 8192))
    return figures | {"met": figures["seconds"]["median"] >= 6 and figures["megabytes"]["median"] >= 1}


def against_stock(places: Places) -> Figures:
    """Stock over ours."""
    pairs = (("longformer", "window"), ("reformer", "lsh"))
    figures = {stock: _ratios((stock, 4096), (ours, 4096)) for stock, ours in pairs}
    met = all(row["seconds"]["median"] >= 1.5 and row["megabytes"]["median"] >= 1 for row in figures.values())
    return figures | {"met": met}


def _far_rows(count: int, seed: int) -> list[dict[str, str]]:
    """The label is the letter of a word of eight capitals, which stands at least 2,000 characters after the start."""
    generator, rows = np.random.default_rng(seed), []
    for _ in range(count):
        text, label = generator.choice(list("abcdefghijklmnop"), 2040), str(generator.choice(list("WXYZ")))
        start = generator.integers(2000, len(text) - 8)
        text[start : start + 8] = label
        rows.append({"text": "".join(text), "label": label})
    return rows


def far_answer(places: Places) -> Figures:
    """The class is read off the first token. Chance is a quarter."""
    shape = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1, "dropout": 0}
    shape |= {"classifier_pooling": "cls", "position_encoding": "none"}
    window = {"attention_pattern": "window", "sliding_window": 32}
    patterns = {"window": window, "global": window | {"global_tokens": 1}, "lsh": PATTERNS["lsh"]}
    data = {"train_file": _far_rows(2400, seed=0), "validation_file": _far_rows(200, seed=1), "tokenizer_type": "char"}
    limits = {"max_seq_length": 2048, "batch_tokens": 8 * 2048, "max_steps": 300, "eval_steps": 300}
    figures = {}
    for name, pattern in patterns.items():
        place = {"output_dir": places.model / name, "overwrite_output_dir": True}
        figures[name] = tercet.train("classify", config_overrides=shape | pattern, **data, **limits, **place)[
            "accuracy"
        ]
    return figures | {"met": min(figures["global"], figures["lsh"]) >= 0.95 and figures["window"] < 0.4}


if __name__ == "__main__":
    main(__doc__, {run.__name__: run for run in (growth, against_full, against_stock, far_answer)})
