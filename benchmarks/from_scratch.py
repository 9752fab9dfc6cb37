"""Trains each family on real text within a time limit, with default options, and scores it on held-out text."""

import json
import time

import corpora
from harness import Figures, Places, evaluate, main, tercet, train


def demo(places: Places) -> Figures:
    started = time.monotonic()
    tercet("demo", "--output_dir", places.model, "--overwrite_output_dir")
    seconds = time.monotonic() - started
    exact = json.loads((places.model / "metrics.json").read_bytes())["test_exact_match"]
    return {"exact_match": exact, "wall_seconds": round(seconds, 1), "met": exact >= 0.995 and seconds < 90}


def multi30k(places: Places) -> Figures:
    corpus = corpora.multi30k(places)
    run = train(corpus.task, places, **corpus.options, max_minutes=10)
    test = evaluate(places, corpus.test[0], "--validation_target_file", corpus.test[1])
    return {"training": run, "test": test, "met": test["bleu"] >= 36}


def shakespeare(places: Places) -> Figures:
    corpus = corpora.shakespeare(places)
    run = train(corpus.task, places, **corpus.options, max_minutes=3)
    test = evaluate(places, *corpus.test)
    return {"training": run, "test": test, "met": test["loss"] <= 1.60}


def zhwiki(places: Places) -> Figures:
    corpus = corpora.zhwiki(places)
    run = train(corpus.task, places, **corpus.options, max_minutes=10)
    test = evaluate(places, *corpus.test)
    baseline = corpora.frequency_loss(corpus, places.model)
    return {"training": run, "test": test, "frequency_loss": baseline, "met": test["loss"] <= baseline - 1}


def tatoeba(places: Places) -> Figures:
    """Scored on the automatic validation split. The translations are for reading."""
    run = train("seq2seq", places, **corpora.tatoeba(places).options, max_minutes=10)
    sentences = [
        "My sister wants to buy a new car.",
        "Where did you put my keys?",
        "It rained all day, so we stayed home.",
    ]
    path = places.model.with_suffix(".txt")
    path.write_text("\n".join(sentences), encoding="utf-8")
    translations = tercet("translate", places.model, "--input", path).splitlines()
    return {"training": run, "translations": dict(zip(sentences, translations, strict=True))}


if __name__ == "__main__":
    main(__doc__, {run.__name__: run for run in (demo, multi30k, shakespeare, zhwiki, tatoeba)})
