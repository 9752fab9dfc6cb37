"""Trains each family on real text within a time limit, with default options, and scores it on held-out text."""

import gzip
import json
import time
from collections import Counter

import numpy as np
from harness import Figures, Places, evaluate, main, tercet, train
from transformers import AutoTokenizer


def demo(places: Places) -> Figures:
    started = time.monotonic()
    tercet("demo", "--output_dir", places.model, "--overwrite_output_dir")
    seconds = time.monotonic() - started
    exact = json.loads((places.model / "metrics.json").read_bytes())["test_exact_match"]
    return {"exact_match": exact, "wall_seconds": round(seconds, 1), "met": exact >= 0.995 and seconds < 90}


def multi30k(places: Places) -> Figures:
    data = places.data / "multi30k"
    run = train(
        "seq2seq",
        places,
        train_file=data / "train.en.gz",
        train_target_file=data / "train.de.gz",
        validation_file=data / "val.en.gz",
        validation_target_file=data / "val.de.gz",
        max_minutes=10,
    )
    test = evaluate(places, data / "test2016.en.gz", "--validation_target_file", data / "test2016.de.gz")
    return {"training": run, "test": test, "met": test["bleu"] >= 36}


def shakespeare(places: Places) -> Figures:
    """The last tenth is the test text. Training holds its own validation split out of the rest."""
    text = gzip.decompress((places.data / "tinyshakespeare/input.txt.gz").read_bytes())
    first, last = places.model.with_suffix(".train.txt"), places.model.with_suffix(".test.txt")
    first.write_bytes(text[: len(text) * 9 // 10])
    last.write_bytes(text[len(text) * 9 // 10 :])
    run = train("gpt", places, train_file=first, tokenizer_type="char", max_minutes=3)
    test = evaluate(places, last)
    return {"training": run, "test": test, "met": test["loss"] <= 1.60}


def zhwiki(places: Places) -> Figures:
    """Every twentieth article is the test text. The baseline predicts a masked token by its frequency in the rest."""
    articles = gzip.decompress((places.data / "zhwiki/text.txt.gz").read_bytes()).decode().split("\n\n")
    seen, unseen = [text for number, text in enumerate(articles) if number % 20], articles[::20]
    first, last = places.model.with_suffix(".train.txt"), places.model.with_suffix(".test.txt")
    first.write_text("\n\n".join(seen), encoding="utf-8")
    last.write_text("\n\n".join(unseen), encoding="utf-8")
    run = train("bert", places, train_file=first, max_minutes=10)
    test = evaluate(places, last)

    tokenizer = AutoTokenizer.from_pretrained(places.model, trust_remote_code=False)
    seen_ids, unseen_ids = (
        [index for row in tokenizer(texts, verbose=False)["input_ids"] for index in row] for texts in (seen, unseen)
    )
    special = set(tokenizer.all_special_ids)  # which masking never chooses
    counts = Counter(index for index in seen_ids if index not in special)
    smoothed = np.array([counts[index] + 0.5 for index in range(len(tokenizer))])
    baseline = -float(np.log(smoothed / smoothed.sum())[[index for index in unseen_ids if index not in special]].mean())
    return {"training": run, "test": test, "frequency_loss": baseline, "met": test["loss"] <= baseline - 1}


def tatoeba(places: Places) -> Figures:
    """Scored on the automatic validation split. The translations are for reading."""
    run = train("seq2seq", places, train_file=places.data / "tatoeba_cmn_eng/cmn.txt.gz", max_minutes=10)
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
