"""Ours and the stock models in turn, on the same text: tokens a second, memory, long runs, and decoding.

It runs on a GPU if there is one, and needs neither `datasets` nor `evaluate`.
"""

import math
import statistics
import subprocess
import sys
import timeit
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import corpora
import decoding
import torch
import trials
from harness import COMMAND, Figures, Places, describe_machine, main, spread, train
from peer import Peer
from time_to_quality import MARIAN, stock_run, without_outputs
from trials import apart, lines, quality

REPEATS = 3
FIRST_RELEASE = "38d2527c15857e2a200026c1cd96f7391e93b189"
SIZE = "base" if torch.cuda.is_available() else "tiny"
SAME_SIZE = {"preset": SIZE, "config_overrides": "dropout=0.1"}  # the peer's dropout
FAMILIES = {"bert": corpora.zhwiki, "gpt": corpora.wikitext2, "seq2seq": corpora.multi30k}


def _same_work(corpus: corpora.Corpus) -> corpora.Corpus:
    """Mask at the peer's rate."""
    return replace(corpus, options=corpus.options | {"mlm_probability": 0.15}) if corpus.task == "bert" else corpus


def _throughput(corpus: corpora.Corpus) -> Figures:
    """A first turn of the peer with and without `torch.compile` decides which of the two it is timed as."""
    trial = partial(apart, trials.throughput, _same_work(corpus), seconds=6, **SAME_SIZE)
    pilots = {peer: trial(peer)["speed"] for peer in (Peer(expert=True), Peer(expert=True, compiled=True))}
    peer = max(pilots, key=pilots.__getitem__)
    turns = [trial(side) for side in (None, peer) * REPEATS]
    sides = {"ours": turns[::2], "stock": turns[1::2]}
    figures = spread([ours["speed"] / stock["speed"] for ours, stock in zip(*sides.values(), strict=True)])
    for side, runs in sides.items():
        figures[side] = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
    return figures | {"stock_is_compiled": peer.compiled}


def throughput(places: Places) -> Figures:
    targets = dict.fromkeys(FAMILIES, 2.0) if torch.cuda.is_available() else {"bert": 3.5, "gpt": 1.7, "seq2seq": 2.5}
    figures: Figures = {family: _throughput(corpus(places)) for family, corpus in FAMILIES.items()}
    return figures | {"met": all(figures[family]["median"] >= target for family, target in targets.items())}


def compiled(places: Places) -> Figures:
    """Our GPT with `--torch_compile`, against itself with the fused kernels. It has no target."""
    trial = partial(apart, trials.throughput, corpora.wikitext2(places), None, 6, **SAME_SIZE)
    return spread([trial(torch_compile=True)["speed"] / trial()["speed"] for _ in range(REPEATS)])


def memory(places: Places) -> Figures:
    given = {"preset": SIZE, "config_overrides": "dropout=0.1,vocab_size=32000"}
    figures = {}
    for family, corpus in FAMILIES.items():
        sides = None, Peer(expert=True)
        ours, stock = (apart(trials.memory, corpus(places), side, **given)["megabytes"] for side in sides)
        figures[family] = {"ours_mb": round(ours), "stock_mb": round(stock), "ratio": round(ours / stock, 2)}
    return figures | {"met": all(row["ratio"] <= 0.5 for row in figures.values())}


def multi30k_10_minutes(places: Places) -> Figures:
    run = apart(quality, corpora.multi30k(places), None, max_minutes=10)
    return without_outputs(run) | {"met": run["test_bleu"] >= 40}


def multi30k_long(places: Places) -> Figures:
    """Papers score the data set's own lower-cased, normalized and tokenized files, which Moses' scripts made.

    The limit is in epochs, so that the score is the same on any machine. They must take no more than an hour.
    """
    from sacrebleu import corpus_bleu
    from sacremoses import MosesPunctNormalizer, MosesTokenizer

    corpus, normalizer, tokenizer = corpora.multi30k(places), MosesPunctNormalizer("de"), MosesTokenizer("de")
    given = {"num_train_epochs": 38, "lowercase": True}
    run = apart(quality, corpus, None, keep=places.model, **given)
    outputs, targets = (
        [tokenizer.tokenize(normalizer.normalize(text.lower()), return_str=True) for text in texts]
        for texts in (run["test_outputs"], lines(corpus.test[1]))
    )
    score = corpus_bleu(outputs, [targets], tokenize="none", force=True).score
    kept = {name: value for name, value in without_outputs(run).items() if "bleu" not in name}  # of cased text
    return kept | {"tokenized_bleu": score, "met": score >= 42 and run["seconds"] <= 60 * 60}


def shakespeare_10_seconds(places: Places) -> Figures:
    runs = [apart(quality, corpora.shakespeare(places), None, max_minutes=1 / 6, seed=seed) for seed in range(REPEATS)]
    losses = spread([run["test_loss"] for run in runs])
    return {"test_loss": losses, "steps": [run["steps"] for run in runs], "met": losses["median"] <= 1.88}


def shakespeare(places: Places) -> Figures:
    """Four minutes, or eight without bf16."""
    machine = describe_machine()
    minutes = 4 if machine["bf16"] and machine.get("precision") != "fp32" else 8
    corpus = corpora.shakespeare(places)
    run = apart(quality, corpus, None, max_minutes=minutes)
    seen, unseen = (path.read_text("utf-8") for path in (corpus.options["train_file"], *corpus.test))
    counts = Counter(seen)
    baseline = statistics.fmean(-math.log(counts[character] / len(seen)) for character in unseen)
    return run | {"minutes": minutes, "frequency_loss": baseline, "met": run["test_loss"] <= 1.47}


def fine_tuning(places: Places) -> Figures:
    """Equal accuracy is taken to be within 0.01, the standard error on the 872 sentences."""
    sides = None, Peer(5e-5, batch_size=16, expert=True)
    ours, stock = (apart(quality, corpora.sst2(places), side, num_train_epochs=0.4) for side in sides)
    ratio = stock["seconds"] / ours["seconds"]
    met = ratio >= 1.5 and ours["accuracy"] >= stock["accuracy"] - 0.01
    return {"ours": ours, "stock": stock, "ratio": ratio, "met": met}


def fine_tuning_step(places: Places) -> Figures:
    """BERT-base with all its layers and its dropout, against the first release, in tokens a second."""
    options = {
        "train_file": places.data / "chnsenticorp/dev.tsv.gz",
        "model_name_or_path": "google-bert/bert-base-chinese",
    }
    (few := places.model.with_name("few_reviews.tsv")).write_text("\n".join(lines(options["train_file"])[:9]), "utf-8")
    options |= {"validation_file": few, "max_steps": 7, "batch_tokens": 512, "max_seq_length": 128, "frozen_layers": 0}
    release = trials.unpack_commit(FIRST_RELEASE, places.model.with_name("first_release"))
    speed = partial(trials.logged_speed, "classify", places.model, **options)
    turns = [(speed(), speed(package=release)) for _ in range(REPEATS)]
    ratio = spread([ours / before for ours, before in turns])
    return ratio | {"tokens_a_second": turns, "met": ratio["median"] >= 1.4}


def start_up(places: Places) -> Figures:
    """Seconds for one line through the installed command. The first turn converts the model, and is not counted."""
    train(
        "seq2seq",
        places,
        **corpora.multi30k(places).options,
        preset="tiny",
        max_steps=100,
        batch_tokens=512,
        max_eval_samples=20,
    )
    command = [*COMMAND, "translate", places.model]
    commands = {engine: [*command, "--engine", engine] for engine in ("torch", "ctranslate2")}
    commands["stock_import"] = [sys.executable, "-c", "from transformers import MarianMTModel"]
    figures: Figures = {}
    for name, arguments in commands.items():
        run = partial(subprocess.run, arguments, input=b"A dog runs.\n", capture_output=True, check=True)
        figures[name] = spread(timeit.repeat(run, number=1, repeat=1 + REPEATS)[1:])
    return figures | {"met": figures["torch"]["median"] <= 3.5 and figures["ctranslate2"]["median"] <= 0.7}


def _translator(places: Places) -> tuple[Path, list[str], list[str]]:
    """The peer of `time_to_quality.py multi30k`, or else one of three minutes, and the test set."""
    corpus, folder = corpora.multi30k(places), places.model.with_name("stock_multi30k")
    if not folder.exists():
        stock_run(corpus, MARIAN, 3, folder)
    sources, targets = corpus.test
    return folder, lines(sources), lines(targets)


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
    """The validation loss with one ingredient of `fast` taken back."""
    shallow = {"encoder_layers": 1, "decoder_layers": 2, "intermediate_size": 256}
    cases = {corpora.tatoeba: shallow, corpora.tatoeba_reversed: shallow, corpora.wikitext2: {"num_hidden_layers": 2}}
    changes: dict[str, dict[str, Any]] = {
        "random embeddings": {"counted_init": False},
        "uniform attention at the start": {"config_overrides": {"neighbour_init": False}},
        "AdamW": {"optimizer": "adamw"},
        "GPT-2's start": {"config_overrides": {"scale_residual_init": True}},
        "sinusoids": {"config_overrides": {"position_encoding": "sinusoidal", "scale_embedding": True}},
        "linear decay": {"lr_scheduler_type": "linear"},
    }
    run = partial(apart, trials.ablation, changes=changes, max_steps=300, batch_tokens=512)
    return {corpus.__name__: run(corpus(places), shape) for corpus, shape in cases.items()}


def sampled_softmax(places: Places) -> Figures:
    """The validation loss after 20 seconds, with all tokens scored and with a sample. It was tuned on Multi30k."""
    cases = {
        "tatoeba": corpora.tatoeba(places),
        "wikitext2": corpora.wikitext2(places),
        "zhwiki": replace(corpora.zhwiki(places), task="gpt"),
    }
    changes = {"sampled": {"sampled_softmax": 0.1}}
    shapes = {"seq2seq": {"encoder_layers": 2, "decoder_layers": 1}, "gpt": {"num_hidden_layers": 2}}
    given: dict[str, Any] = {"max_minutes": 1 / 3, "batch_tokens": 512, "sampled_softmax": 1}
    return {name: apart(trials.ablation, one, shapes[one.task], changes, **given) for name, one in cases.items()}


def masked_ablation(places: Places) -> Figures:
    """The same for BERT's own ingredients, which were tuned on zhwiki. Validation masks 15% in every case."""
    changes: dict[str, dict[str, Any]] = {
        "uniform attention at the start": {"config_overrides": {"neighbour_init": False}},
        "random embeddings": {"counted_init": False},
        "15% masked": {"mlm_probability": 0.15},
    }
    corpus = replace(corpora.wikitext2(places), task="bert")
    return apart(trials.ablation, corpus, {"num_hidden_layers": 2}, changes, max_steps=600, batch_tokens=1024)


RUNS = (
    *(throughput, memory, multi30k_10_minutes, multi30k_long),
    *(shakespeare_10_seconds, shakespeare, fine_tuning, fine_tuning_step, compiled),
    *(generate, ctranslate2, start_up, ablation, masked_ablation, sampled_softmax),
)

if __name__ == "__main__":
    main(__doc__, {run.__name__: run for run in RUNS})
