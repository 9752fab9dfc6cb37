"""Metrics that compare written text with a reference."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import pairwise
from statistics import fmean
from typing import Any

import datasets
import sacrebleu

from ..tokenization.boundaries import HAN, is_chinese
from .local_metric import TEXT, LocalMetric

_UNIT = re.compile(rf"[{HAN}]|[^\W_{HAN}]+")


def units(text: str) -> list[str]:
    """Lower-cased words, and single Chinese characters. Punctuation is left out."""
    return _UNIT.findall(text.lower())


def overlap_f1(predicted: Iterable[Hashable], true: Iterable[Hashable]) -> float:
    ours, theirs = Counter(predicted), Counter(true)
    return 2 * (ours & theirs).total() / max(1, ours.total() + theirs.total())


class Bleu(LocalMetric):
    """sacreBLEU, from 0 to 100, with its signature. Chinese references get its Chinese tokenization."""

    types = (TEXT, TEXT)

    def _compute(self, predictions: list[str], references: list[str]) -> dict[str, Any]:
        metric = sacrebleu.BLEU(tokenize="zh" if is_chinese(references) else "13a", force=True)
        score = metric.corpus_score(predictions, [references]).score
        return {"bleu": min(100.0, score), "bleu_signature": str(metric.get_signature())}


class Chrf(LocalMetric):
    """The F-score of character n-grams, from 0 to 100."""

    types = (TEXT, TEXT)

    def _compute(self, predictions: list[str], references: list[str]) -> dict[str, float]:
        return {"chrf": sacrebleu.CHRF().corpus_score(predictions, [references]).score}


class ExactMatch(LocalMetric):
    """The share of outputs that equal their reference."""

    types = (TEXT, TEXT)

    def _compute(self, predictions: list[str], references: list[str]) -> dict[str, float]:
        return {"exact_match": fmean(map(str.__eq__, predictions, references))}


class Rouge(LocalMetric):
    """ROUGE-1, -2 and -L F-scores, from 0 to 1, without stemming. The `rouge_score` package would drop all Chinese."""

    types = (TEXT, TEXT)

    def _compute(self, predictions: list[str], references: list[str]) -> dict[str, float]:
        pairs = [(units(ours), units(theirs)) for ours, theirs in zip(predictions, references, strict=True)]
        return {
            "rouge1": fmean(overlap_f1(ours, theirs) for ours, theirs in pairs),
            "rouge2": fmean(overlap_f1(pairwise(ours), pairwise(theirs)) for ours, theirs in pairs),
            "rougeL": fmean(2 * _common_subsequence(a, b) / max(1, len(a) + len(b)) for a, b in pairs),
        }


def _common_subsequence(first: list[str], second: list[str]) -> int:
    lengths = [0] * (len(second) + 1)
    for unit in first:
        above = lengths[:]
        for place, other in enumerate(second):
            lengths[place + 1] = above[place] + 1 if unit == other else max(above[place + 1], lengths[place])
    return lengths[-1]


class Answers(LocalMetric):
    """SQuAD's exact match and F1, from 0 to 1, against the closest accepted answer. Chinese counts by character."""

    types = (TEXT, datasets.List(TEXT))

    def _compute(self, predictions: list[str], references: list[list[str]]) -> dict[str, float]:
        exact, f1 = [], []
        for prediction, accepted in zip(predictions, references, strict=True):
            ours, answers = _answer_units(prediction), [_answer_units(text) for text in accepted or [""]]
            exact.append(ours in answers)
            f1.append(max(1.0 if ours == answer else overlap_f1(ours, answer) for answer in answers))
        return {"exact_match": fmean(exact), "f1": fmean(f1)}


def _answer_units(text: str) -> list[str]:
    """As in SQuAD, punctuation is removed rather than split at, and articles do not count."""
    bare = "".join(char for char in text if unicodedata.category(char)[0] not in "PS")
    return [unit for unit in units(bare) if unit not in ("a", "an", "the")]
