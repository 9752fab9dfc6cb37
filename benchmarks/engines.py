"""`embed` and `predict` with each engine, against sentence-transformers and the stock pipeline. The sides take turns.

Each side is called with a model's name or folder and a list of texts, so loading the model counts. A first turn, which
converts the model and finds the peer's best batch size, does not.
"""

import subprocess
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import transformers
from harness import COMMAND, Figures, Places, main, spread, train
from labelled_corpora import read_corpus, sample, write_rows

import tercet

REPEATS = 3
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
ENGINES: dict[str, dict[str, Any]] = {
    "torch": {},
    "onnxruntime": {"engine": "onnxruntime"},
    "int8": {"engine": "onnxruntime", "quantization": "int8"},
}


def _race(
    ours: Callable[..., Any], peer: Callable[..., Any], texts: list[str], batch_sizes: tuple[int, ...]
) -> tuple[Figures, dict[str, Any], Any]:
    """Return the peer's time over each engine's, the results of each engine, and those of the peer."""
    part = texts[::4]
    peer(part[:2], 1)
    size = min(batch_sizes, key=lambda size: timeit.timeit(partial(peer, part, size), number=1))
    for options in ENGINES.values():
        ours(part[:2], **options)
    sides = {name: partial(ours, texts, **options) for name, options in ENGINES.items()}
    sides["peer"] = partial(peer, texts, size)
    results: dict[str, Any] = {}
    turns = [
        {name: timeit.timeit(lambda name=name: results.update({name: sides[name]()}), number=1) for name in sides}
        for _ in range(REPEATS)
    ]
    figures: Figures = {name: spread([turn["peer"] / turn[name] for turn in turns]) for name in ENGINES}
    peer_speed = spread([len(texts) / turn["peer"] for turn in turns])
    return figures | {"texts": len(texts), "peer_batch_size": size, "peer_speed": peer_speed}, results, results["peer"]


def embed(places: Places) -> Figures:
    """The test questions of banking77."""
    from sentence_transformers import SentenceTransformer

    def peer(texts: list[str], size: int) -> np.ndarray:
        return SentenceTransformer(EMBEDDER, device="cpu").encode(texts, batch_size=size)

    texts = [text for text, _ in read_corpus(places.data, "banking77")[1]]
    figures, results, expected = _race(partial(tercet.embed, EMBEDDER, device="cpu"), peer, texts, (16, 32, 64, 128))
    for name in ENGINES:
        figures[name]["agreement"] = round(float((results[name] * expected).sum(1).mean()), 4)
    return figures | {"met": figures["int8"]["median"] >= 1.7}


def predict(places: Places) -> Figures:
    """A classifier of waimai on all of bert-base-chinese. The texts are sorted, for the peer to pad less."""
    training, test = read_corpus(places.data, "waimai")
    rows = write_rows(places.model.with_suffix(".csv"), sample(training, 300, seed=1))
    options = {"model_name_or_path": "google-bert/bert-base-chinese", "ngrams": False, "frozen_layers": 9}
    train("classify", places, train_file=rows, num_train_epochs=1, learning_rate=1e-4, precision="fp32", **options)
    stock = places.model.with_name("stock_classifier")
    tercet.convert(places.model, stock, to="transformers", overwrite_output_dir=True)

    def peer(texts: list[str], size: int) -> list[dict[str, Any]]:
        return transformers.pipeline("text-classification", stock, device="cpu")(
            texts, batch_size=size, truncation=True
        )

    texts = sorted((text for text, _ in test[:400]), key=len)
    figures, results, expected = _race(partial(tercet.predict, places.model, device="cpu"), peer, texts, (4, 16, 32))
    for name in ENGINES:
        are_same = [own["label"] == other["label"] for own, other in zip(results[name], expected, strict=True)]
        figures[name]["agreement"] = round(float(np.mean(are_same)), 4)
        flags = [f"--{flag}={value}" for flag, value in ENGINES[name].items()]
        command = [*COMMAND, "predict", places.model, *flags]
        run = partial(subprocess.run, command, input=texts[len(texts) // 2].encode(), capture_output=True, check=True)
        figures[name]["one_line"] = spread(timeit.repeat(run, number=1, repeat=REPEATS))
    int8 = figures["int8"]
    return figures | {"met": int8["median"] >= 1.7 and int8["agreement"] >= 0.99 and int8["one_line"]["median"] <= 1}


if __name__ == "__main__":
    main(__doc__, {run.__name__: run for run in (embed, predict)})
