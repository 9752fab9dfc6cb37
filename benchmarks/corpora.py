"""The real corpora, as the options of a run. Where a corpus comes in one piece, its test text is set aside here."""

import gzip
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from harness import Places
from transformers import AutoTokenizer


@dataclass
class Corpus:
    task: str
    options: dict[str, Any]
    test: tuple[Path, ...] = ()  # a text, or sources and targets


def multi30k(places: Places) -> Corpus:
    def both(split: str) -> tuple[Path, Path]:
        return places.data / f"multi30k/{split}.en.gz", places.data / f"multi30k/{split}.de.gz"

    names = ("train_file", "train_target_file", "validation_file", "validation_target_file")
    return Corpus("seq2seq", dict(zip(names, (*both("train"), *both("val")), strict=True)), both("test2016"))


def tatoeba(places: Places) -> Corpus:
    return Corpus("seq2seq", {"train_file": places.data / "tatoeba_cmn_eng/cmn.txt.gz"})


def tatoeba_with_test(places: Places) -> Corpus:
    """Every twentieth English sentence is test text, with its first translation. Its others are not trained on."""
    rows = [line.split("\t")[:2] for line in _text(tatoeba(places).options["train_file"]).split("\n") if line.strip()]
    unseen = dict(list(dict(reversed(rows)).items())[::20])
    parts = [row for row in rows if row[0] not in unseen], unseen.items()
    first, last = _write(places, "tatoeba", *("\n".join(map("\t".join, part)) for part in parts))
    return Corpus("seq2seq", {"train_file": first}, (last,))


def tatoeba_reversed(places: Places) -> Corpus:
    return Corpus("seq2seq", tatoeba(places).options | {"columns": "2,1"})


def shakespeare(places: Places) -> Corpus:
    """The last tenth is the test text. Training holds its own validation split out of the rest."""
    text = _text(places.data / "tinyshakespeare/input.txt.gz")
    first, last = _write(places, "shakespeare", text[: len(text) * 9 // 10], text[len(text) * 9 // 10 :])
    return Corpus("gpt", {"train_file": first, "tokenizer_type": "char"}, (last,))


def wikitext2(places: Places) -> Corpus:
    """The published validation text is trained on."""
    folder = places.data / "wikitext2"
    return Corpus("gpt", {"train_file": folder / "valid.txt.gz"}, (folder / "test.txt.gz",))


def zhwiki(places: Places) -> Corpus:
    """Every twentieth article is the test text."""
    articles = _text(places.data / "zhwiki/text.txt.gz").split("\n\n")
    seen = [text for number, text in enumerate(articles) if number % 20]
    first, last = _write(places, "zhwiki", "\n\n".join(seen), "\n\n".join(articles[::20]))
    return Corpus("bert", {"train_file": first}, (last,))


def sst2(places: Places) -> Corpus:
    files = {"train_file": places.data / "sst2/train.txt.gz", "validation_file": places.data / "sst2/dev.txt.gz"}
    return Corpus("classify", files | {"model_name_or_path": "google-bert/bert-base-uncased"})


def frequency_loss(corpus: Corpus, model: Path) -> float:
    """The loss on the test text of predicting each token of `model` by its frequency in the training text."""
    seen, unseen = (_text(path).split("\n\n") for path in (corpus.options["train_file"], *corpus.test))
    tokenizer = AutoTokenizer.from_pretrained(model, trust_remote_code=False)
    seen_ids, unseen_ids = (
        [index for row in tokenizer(texts, verbose=False)["input_ids"] for index in row] for texts in (seen, unseen)
    )
    special = set(tokenizer.all_special_ids)  # which masking never chooses
    counts = Counter(index for index in seen_ids if index not in special)
    smoothed = np.array([counts[index] + 0.5 for index in range(len(tokenizer))])
    return -float(np.log(smoothed / smoothed.sum())[[index for index in unseen_ids if index not in special]].mean())


def _text(path: Path) -> str:
    return (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()


def _write(places: Places, name: str, training: str, test: str) -> tuple[Path, Path]:
    paths = places.model.with_name(f"{name}.train.txt"), places.model.with_name(f"{name}.test.txt")
    for path, text in zip(paths, (training, test), strict=True):
        path.write_bytes(text.encode())
    return paths
