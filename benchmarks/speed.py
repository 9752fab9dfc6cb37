"""Ours and the stock models in turn, on the same text: tokens a second, memory, time to quality, and decoding.

It runs on a GPU if there is one, and needs neither `datasets` nor `evaluate`.
"""

import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import corpora
import decoding
import torch
import trials
from harness import Figures, Places, main, spread
from peer import Peer
from trials import apart, lines, quality

REPEATS = 3
SIZE = "base" if torch.cuda.is_available() else "tiny"
SAME_SIZE = {"preset": SIZE, "config_overrides": "dropout=0.1"}  # the peer's dropout
FAMILIES = {"bert": corpora.zhwiki, "gpt": corpora.wikitext2, "seq2seq": corpora.multi30k}

# `docs/performance.md` says how these settings were chosen.
MARIAN = Peer(2e-3, batch_size=64, dropout=0.0), "hidden_size=128,encoder_layers=2,decoder_layers=2"
BERT = Peer(2e-3, batch_size=8, dropout=0.0), "hidden_size=128,num_hidden_layers=2"


def _brief(figures: Figures) -> Figures:
    return {name: value for name, value in figures.items() if not name.endswith("outputs")}


def _throughput(places: Places, peer: Peer, targets: dict[str, float]) -> Figures:
    figures: Figures = {}
    for family, corpus in FAMILIES.items():
        turns = [apart(trials.throughput, corpus(places), side, 6, **SAME_SIZE) for side in (None, peer) * REPEATS]
        sides = {"ours": turns[::2], "stock": turns[1::2]}
        figures[family] = spread([ours["speed"] / stock["speed"] for ours, stock in zip(*sides.values(), strict=True)])
        for side, runs in sides.items():
            figures[family][side] = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
    return figures | {"met": all(figures[family]["median"] >= target for family, target in targets.items())}


def throughput(places: Places) -> Figures:
    return _throughput(places, Peer(), {"bert": 3.5, "gpt": 2.3, "seq2seq": 3.0})


def expert(places: Places) -> Figures:
    """What remains against length grouping and `torch.compile`. It has no target."""
    return _throughput(places, Peer(expert=True), {})


def compiled(places: Places) -> Figures:
    """Our GPT with `--torch_compile`, against itself without. It has no target."""
    trial = partial(apart, trials.throughput, corpora.wikitext2(places), None, 6, **SAME_SIZE)
    return spread([trial(torch_compile=True)["speed"] / trial()["speed"] for _ in range(REPEATS)])


def memory(places: Places) -> Figures:
    given = {"preset": SIZE, "config_overrides": "dropout=0.1,vocab_size=32000"}
    figures = {}
    for family, corpus in FAMILIES.items():
        ours, stock = (apart(trials.memory, corpus(places), side, **given)["megabytes"] for side in (None, Peer()))
        figures[family] = {"ours_mb": round(ours), "stock_mb": round(stock), "ratio": round(ours / stock, 2)}
    return figures | {"met": all(row["ratio"] <= 0.5 for row in figures.values())}


def _catch_up(corpus: corpora.Corpus, reached: Callable[[Figures], bool], target: float) -> Figures:
    """Runs of growing length, each with its schedule fitted to it, until one is as good as the peer."""
    runs = {}
    for minutes in (target * factor for factor in (1, 1.5, 2, 3, 5)):
        runs[minutes] = _brief(apart(quality, corpus, None, max_minutes=minutes))
        if reached(runs[minutes]):
            return {"ours": runs, "minutes": minutes, "met": minutes <= target}
    return {"ours": runs, "minutes": None, "met": False}


def _marian(places: Places, minutes: float) -> Figures:
    peer, shape = MARIAN
    given = {"config_overrides": shape, "max_minutes": minutes, "keep": places.model.with_name("marian")}
    return _brief(apart(quality, corpora.multi30k(places), peer, **given))


def time_to_bleu(places: Places) -> Figures:
    stock = _marian(places, 10)
    return {"stock": stock} | _catch_up(corpora.multi30k(places), lambda run: run["test_bleu"] >= stock["test_bleu"], 1)


def time_to_masked_loss(places: Places) -> Figures:
    (peer, shape), corpus = BERT, corpora.zhwiki(places)
    stock = apart(quality, corpus, peer, config_overrides=shape, max_minutes=20)
    return {"stock": stock} | _catch_up(corpus, lambda run: run["test_loss"] <= stock["test_loss"], 2)


def multi30k_10_minutes(places: Places) -> Figures:
    run = apart(quality, corpora.multi30k(places), None, max_minutes=10)
    return _brief(run) | {"met": run["test_bleu"] >= 39.5}


def multi30k_90_minutes(places: Places) -> Figures:
    """Papers score the data set's own lower-cased, normalized and tokenized files, which Moses' scripts made."""
    from sacrebleu import corpus_bleu
    from sacremoses import MosesPunctNormalizer, MosesTokenizer

    corpus, normalizer, tokenizer = corpora.multi30k(places), MosesPunctNormalizer("de"), MosesTokenizer("de")
    given = {"num_train_epochs": 28, "config_overrides": "dropout=0.2", "lowercase": True}
    run = apart(quality, corpus, None, keep=places.model, **given)
    outputs, targets = (
        [tokenizer.tokenize(normalizer.normalize(text.lower()), return_str=True) for text in texts]
        for texts in (run["test_outputs"], lines(corpus.test[1]))
    )
    score = corpus_bleu(outputs, [targets], tokenize="none", force=True).score
    kept = {name: value for name, value in _brief(run).items() if "bleu" not in name}  # those are against cased text
    return kept | {"tokenized_bleu": score, "met": score >= 41 and run["seconds"] <= 90 * 60}


def shakespeare_10_seconds(places: Places) -> Figures:
    runs = [apart(quality, corpora.shakespeare(places), None, max_minutes=1 / 6, seed=seed) for seed in range(REPEATS)]
    losses = spread([run["test_loss"] for run in runs])
    return {"test_loss": losses, "steps": [run["steps"] for run in runs], "met": losses["median"] <= 1.88}


def shakespeare_10_minutes(places: Places) -> Figures:
    run = apart(quality, corpora.shakespeare(places), None, max_minutes=10)
    return run | {"met": run["test_loss"] <= 1.47}


def fine_tuning(places: Places) -> Figures:
    """Equal accuracy is taken to be within 0.01, the standard error on the 872 sentences."""
    sides = None, Peer(5e-5, batch_size=16)
    ours, stock = (apart(quality, corpora.sst2(places), side, num_train_epochs=0.4) for side in sides)
    ratio = stock["seconds"] / ours["seconds"]
    met = ratio >= 1.5 and ours["accuracy"] >= stock["accuracy"] - 0.01
    return {"ours": ours, "stock": stock, "ratio": ratio, "met": met}


def _translator(places: Places) -> tuple[Path, list[str], list[str]]:
    """The peer of `time_to_bleu`, or else one of three minutes, and the test set."""
    if not places.model.with_name("marian").exists():
        _marian(places, 3)
    sources, targets = corpora.multi30k(places).test
    return places.model.with_name("marian"), lines(sources), lines(targets)


def generate(places: Places) -> Figures:
    folder, sources, _ = _translator(places)
    tiny = {"n_layer": 4, "n_embd": 128, "n_head": 4, "vocab_size": 4000}
    figures: dict[str, Any] = {
        "marian": apart(decoding.marian, folder, sources, REPEATS),
        "gpt": apart(decoding.gpt2, places.model, 3 * REPEATS, **tiny),
    }
    return figures | {"met": all(row["median"] >= 1.3 for rows in figures.values() for row in rows.values())}


def ctranslate2(places: Places) -> Figures:
    run = apart(decoding.ctranslate2, *_translator(places), REPEATS)
    return run | {"met": run["median"] >= 3 and abs(run["bleu"] - run["own_bleu"]) <= 0.3}


def ablation(places: Places) -> Figures:
    """The validation loss with one ingredient of `fast` taken back, on corpora that it was not tuned on."""
    shallow = {"encoder_layers": 2, "decoder_layers": 1, "intermediate_size": 256}
    cases = {corpora.tatoeba: shallow, corpora.tatoeba_reversed: shallow, corpora.wikitext2: {"num_hidden_layers": 2}}
    return {corpus.__name__: apart(trials.ablation, corpus(places), shape) for corpus, shape in cases.items()}


RUNS = (
    *(throughput, expert, memory, time_to_bleu, time_to_masked_loss, multi30k_10_minutes, multi30k_90_minutes),
    *(shakespeare_10_seconds, shakespeare_10_minutes, fine_tuning, compiled, generate, ctranslate2, ablation),
)

if __name__ == "__main__":
    main(__doc__, {run.__name__: run for run in RUNS})
