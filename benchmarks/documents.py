"""Translating documents: paragraphs against lines, placeholders, and what teaching those costs in BLEU.

Small translators are trained on Multi30k for the same steps and with the same seeds, with the augmentation and
without. They are kept beside the results, and later runs use them again.
"""

import gzip
import random
import re
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise, product
from pathlib import Path
from statistics import fmean

import sacrebleu
from corpora import multi30k
from harness import SEEDS, Figures, Places, main, on_one_core_each, train

import tercet

SMALL_RUN = {
    "config_overrides": "hidden_size=128,num_attention_heads=4,intermediate_size=256,encoder_layers=2,"
    "decoder_layers=2,dropout=0",
    "vocab_size": 4000,
    "batch_tokens": 1536,
    "max_steps": 1000,
}
WORDS = ("{name}", "{0}", "%s", "%(count)d", "{{user}}", "`run()`", "https://example.com/a?b=1", "help@example.com")
TAGS = (("<b>", "</b>"), ("<i>", "</i>"), ('<a href="/next">', "</a>"))
INSERTED = re.compile("|".join(map(re.escape, (*WORDS, *(tag for pair in TAGS for tag in pair)))))


def model(places: Places, taught: bool, seed: int = SEEDS[0]) -> Path:
    folder = places.model.with_name(f"multi30k_{'taught' if taught else 'untaught'}_{seed}")
    if not (folder / "metrics.json").exists():
        options = multi30k(places).options | SMALL_RUN
        train("seq2seq", replace(places, model=folder), **options, teach_placeholders=taught, seed=seed)
    return folder


def lines(places: Places, split: str) -> list[list[str]]:
    paths = (places.data / f"multi30k/{split}.{language}.gz" for language in ("en", "de"))
    return [gzip.decompress(path.read_bytes()).decode().splitlines() for path in paths]


@cache
def translate(folder: Path, texts: tuple[str, ...], **options: object) -> list[str]:
    return tercet.translate(folder, list(texts), engine="ctranslate2", **options)


def bleu(outputs: list[str], references: list[str]) -> float:
    return round(sacrebleu.corpus_bleu(outputs, [references]).score, 2)


def cost(places: Places, split: str) -> Figures:
    """The mean BLEU over the seeds, and what the augmentation changes in each seed."""
    sources, targets = lines(places, split)
    cases = list(product((True, False), SEEDS))
    on_one_core_each([lambda case=case: {"trained": model(places, *case).name} for case in cases])
    scores = {case: bleu(translate(model(places, *case), tuple(sources)), targets) for case in cases}
    taught, untaught = (round(fmean(scores[one, seed] for seed in SEEDS), 2) for one in (True, False))
    effects = [round(scores[True, seed] - scores[False, seed], 2) for seed in SEEDS]
    return {"taught": taught, "untaught": untaught, "effects": effects, "met": fmean(effects) >= -0.2}


def paragraphs(places: Places, split: str) -> Figures:
    """All are scored against the joined references. `whole` gives the model each paragraph in one piece.

    Some of the captions end without punctuation, so nothing marks their end in a paragraph. For the two scores
    `with_stops`, those get a full stop first. The target is judged without that.
    """
    sources, targets = lines(places, split)
    generator, starts = random.Random(0), [0]
    while starts[-1] < len(sources):
        starts.append(starts[-1] + generator.randint(2, 5))

    def joined(texts: list[str]) -> list[str]:
        return [" ".join(texts[start:end]) for start, end in pairwise(starts)]

    folder = model(places, taught=True)
    stopped = [source if source.rstrip('"').endswith((".", "!", "?")) else f"{source}." for source in sources]
    outputs = {
        "line_by_line": joined(translate(folder, tuple(sources))),
        "paragraphs": translate(folder, tuple(joined(sources))),
        "whole": translate(folder, tuple(joined(sources)), unit="paragraph"),
        "line_by_line_with_stops": joined(translate(folder, tuple(stopped))),
        "paragraphs_with_stops": translate(folder, tuple(joined(stopped))),
    }
    scores = {name: bleu(texts, joined(targets)) for name, texts in outputs.items()}
    return scores | {"met": scores["paragraphs"] >= scores["line_by_line"] - 0.5}


def with_insertions(sentence: str, generator: random.Random) -> str:
    """Put in a placeholder or an address at a random place, a pair of tags around one to three words, or both."""
    body, stop = (sentence[:-1], ".") if sentence.endswith(".") else (sentence, "")
    words = body.split()
    has_word, has_tags = generator.choice(((True, False), (False, True), (True, True)))
    if has_tags:
        first = generator.randrange(len(words))
        last = min(len(words) - 1, first + generator.randrange(3))
        opening, closing = generator.choice(TAGS)
        words[first] = opening + words[first]
        words[last] += closing
    if has_word:
        words.insert(generator.randint(0, len(words)), generator.choice(WORDS))
    return " ".join(words) + stop


def placeholders(places: Places, split: str) -> Figures:
    """BLEU is taken after the insertions are removed again. `unprotected` gives the model the text as it is."""
    sources, targets = lines(places, split)
    generator = random.Random(0)
    marked = tuple(with_insertions(source, generator) for source in sources)

    def score(taught: bool, **options: object) -> Figures:
        outputs = translate(model(places, taught), marked, **options)
        kept = [
            sorted(INSERTED.findall(source)) == sorted(INSERTED.findall(output))
            for source, output in zip(marked, outputs, strict=True)
        ]
        plain = bleu(translate(model(places, taught), tuple(sources)), targets)
        rest = bleu([INSERTED.sub("", output) for output in outputs], targets)
        return {"kept": sum(kept) / len(kept), "bleu_of_the_rest": rest, "bleu_without_insertions": plain}

    taught = score(taught=True)
    figures = {"taught": taught, "untaught": score(taught=False), "unprotected": score(taught=False, protect=False)}
    return figures | {
        "met": taught["kept"] == 1 and taught["bleu_of_the_rest"] >= taught["bleu_without_insertions"] - 1
    }


if __name__ == "__main__":
    splits = {"": "test2016", "_validation": "val"}  # whatever is tuned is tuned on the second
    runs = (cost, paragraphs, placeholders)
    main(__doc__, {run.__name__ + end: partial(run, split=split) for end, split in splits.items() for run in runs})
