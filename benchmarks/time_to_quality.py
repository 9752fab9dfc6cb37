"""How soon `tercet train` is as good as a tuned stock model that has trained for much longer.

Our time is the whole command's, with its imports, its scoring and its saving. The peer's counts only its steps.
"""

import shutil
import statistics
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import corpora
from harness import SEEDS, Figures, Places, evaluate, main, on_one_core_each, over_seeds, train
from peer import Peer
from trials import RELEASE, apart, quality, saved_quality, unpack_commit

# `tune_peers.py` compares these settings with others. A peer has dropout if its data repeats often.
MARIAN = (
    Peer(2e-3, batch_size=64, dropout=0.1, initializer_range=0.05, expert=True),
    "hidden_size=128,encoder_layers=2,decoder_layers=2",
)
GPT2 = (
    Peer(2e-3, batch_size=8, dropout=0.0, initializer_range=0.05, expert=True),
    "hidden_size=128,num_hidden_layers=2",
)
BERT = Peer(4e-3, batch_size=8, dropout=0.0, initializer_range=0.06, expert=True), "hidden_size=64,num_hidden_layers=2"


def without_outputs(figures: Figures) -> Figures:
    return {name: value for name, value in figures.items() if not name.endswith("outputs")}


def stock_run(corpus: corpora.Corpus, settings: tuple[Peer, str], minutes: float, keep: Path) -> Figures:
    peer, shape = settings
    return without_outputs(apart(quality, corpus, peer, keep, config_overrides=shape, max_minutes=minutes))


def _our_run(corpus: corpora.Corpus, places: Places, seconds: float, seed: int) -> Figures:
    """No run takes its tokenizer or its ids from an earlier one."""
    run = train(corpus.task, places, **corpus.options, max_minutes=seconds / 60, seed=seed, cache=False)
    scores = without_outputs(apart(saved_quality, corpus, places.model))
    print(figures := {name: run[name] for name in ("wall_seconds", "epochs", "parameters")} | scores, file=sys.stderr)
    return figures


def _race(
    corpus: corpora.Corpus, places: Places, settings: tuple[Peer, str], minutes: float, target_seconds: float
) -> Figures:
    """The peer trains after our first run. If our median falls short, a longer limit follows.

    Seeds move a BLEU far more than they move a loss, which therefore gets only one.
    """
    score, sign, seeds = ("test_bleu", 1, SEEDS) if corpus.task == "seq2seq" else ("test_loss", -1, SEEDS[:1])
    ours = partial(_our_run, corpus, places)
    first = ours(target_seconds, SEEDS[0])
    stock = stock_run(corpus, settings, minutes, places.model.with_name(f"stock_{places.model.name}"))
    print(stock, file=sys.stderr)
    runs = {}
    for seconds in (target_seconds * factor for factor in (1, 1.25, 2)):
        own = [first if (seconds, seed) == (target_seconds, SEEDS[0]) else ours(seconds, seed) for seed in seeds]
        runs[seconds] = over_seeds(own)
        if sign * statistics.median(run[score] for run in own) >= sign * stock[score]:
            return {"stock": stock, "ours": runs, "seconds": seconds, "met": seconds == target_seconds}
    return {"stock": stock, "ours": runs, "seconds": None, "met": False}


def multi30k(places: Places) -> Figures:
    return _race(corpora.multi30k(places), places, MARIAN, 10, 85)


def tatoeba(places: Places) -> Figures:
    return _race(corpora.tatoeba_with_test(places), places, MARIAN, 10, 85)


def wikitext2(places: Places) -> Figures:
    return _with_baseline(corpora.wikitext2(places), places, (replace(GPT2[0], dropout=0.1), GPT2[1]), 10)


def zhwiki(places: Places) -> Figures:
    return _with_baseline(replace(corpora.zhwiki(places), task="gpt"), places, GPT2, 10)


def masked_zhwiki(places: Places) -> Figures:
    return _with_baseline(corpora.zhwiki(places), places, BERT, 20)


def _with_baseline(corpus: corpora.Corpus, places: Places, settings: tuple[Peer, str], minutes: float) -> Figures:
    figures = _race(corpus, places, settings, minutes, 120)
    return figures | {"frequency_loss": corpora.frequency_loss(corpus, places.model)}


def entities(places: Places) -> Figures:
    """A tagger for uner_zh on a BERT from 10 minutes on zhwiki, against the last release's on its BERT from 20.

    The release fine-tunes with AdamW, and today's code with Muon. Each BERT also gets the other optimizer, which tells
    the pretraining's part in the result from the fine-tuning's.
    """
    corpus, data = corpora.zhwiki(places), places.data / "uner_zh"
    release = unpack_commit(RELEASE, places.model.with_name("release"))

    def tagger(name: str | None, package: Path | None, seed: int, **given: object) -> Figures:
        own = replace(places, model=places.model / f"tagger_{seed}")
        given |= {"model_name_or_path": places.model / name} if name else {}
        train("tag", own, package, train_file=data / "train.iob2.gz", **given, num_train_epochs=3, seed=seed)
        return {"f1": evaluate(own, data / "dev.iob2.gz")["f1"]}

    def taggers(name: str | None, package: Path | None = None, **given: object) -> Figures:
        jobs = [partial(tagger, name, package, seed, **given) for seed in SEEDS]
        return over_seeds(on_one_core_each(jobs, len(jobs)))

    shutil.rmtree(places.model, ignore_errors=True)
    figures: Figures = {}
    for name, minutes, package in (("ours", 10, None), ("release", 20, release)):
        own = replace(places, model=places.model / name)
        run = train("bert", own, package, **corpus.options, max_minutes=minutes, cache=False)
        figures[name] = {key: run[key] for key in ("wall_seconds", "epochs", "parameters", "loss")}
    figures["ours"] |= taggers("ours") | {"with_adamw": taggers("ours", optimizer="adamw")}
    figures["release"] |= taggers("release", release) | {"with_muon": taggers("release")}
    figures["not_pretrained"] = taggers(None)
    return figures | {"met": figures["ours"]["f1"]["median"] >= figures["release"]["f1"]["median"]}


RUNS: tuple[Callable[[Places], Figures], ...] = (multi30k, tatoeba, wikitext2, zhwiki, masked_zhwiki, entities)

if __name__ == "__main__":
    main(__doc__, {run.__name__: run for run in RUNS})
