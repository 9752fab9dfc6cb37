"""Scores generated texts and answers against their references."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any

from ..tokenization.boundaries import HAN, is_chinese

_WORD = re.compile(rf"[{HAN}]|[^\W_{HAN}]+")


def text_scores(outputs: Sequence[str], targets: Sequence[str], rouge: bool = False) -> dict[str, Any]:
    """Compute BLEU, chrF and exact match, and on request ROUGE."""
    scores = bleu(outputs, targets) | chrf(outputs, targets) | exact_match(outputs, targets)
    return scores | rouge_scores(outputs, targets) if rouge else scores


def bleu(outputs: Sequence[str], targets: Sequence[str]) -> dict[str, Any]:
    """Compute sacreBLEU, from 0 to 100, and its signature. Chinese targets get sacreBLEU's Chinese tokenization."""
    import sacrebleu

    metric = sacrebleu.BLEU(tokenize="zh" if is_chinese(list(targets)) else "13a", force=True)
    score = metric.corpus_score(list(outputs), [list(targets)]).score
    return {"bleu": min(100.0, score), "bleu_signature": str(metric.get_signature())}


def chrf(outputs: Sequence[str], targets: Sequence[str]) -> dict[str, float]:
    """Compute the F-score of character n-grams, from 0 to 100."""
    import sacrebleu

    return {"chrf": sacrebleu.CHRF().corpus_score(list(outputs), [list(targets)]).score}


def exact_match(outputs: Sequence[str], targets: Sequence[str]) -> dict[str, float]:
    """Compute the share of outputs that equal their target."""
    return {"exact_match": fmean(output == target for output, target in zip(outputs, targets, strict=True))}


def rouge_scores(outputs: Sequence[str], targets: Sequence[str]) -> dict[str, float]:
    """Compute the F-scores of ROUGE-1, ROUGE-2 and ROUGE-L, from 0 to 1, without stemming.

    The `rouge_score` package is not used, because it drops all Chinese text.
    """
    pairs = [(_split_words(output), _split_words(target)) for output, target in zip(outputs, targets, strict=True)]
    return {
        "rouge1": fmean(_overlap_f1(output, target) for output, target in pairs),
        "rouge2": fmean(_overlap_f1(pairwise(output), pairwise(target)) for output, target in pairs),
        "rougeL": fmean(_subsequence_f1(output, target) for output, target in pairs),
    }


def answer_scores(predicted: Sequence[str], accepted: Sequence[Sequence[str]]) -> dict[str, float]:
    """Compute SQuAD's exact match and F1, from 0 to 1, against the closest accepted answer."""
    is_exact = []
    f1_scores = []
    for prediction, references in zip(predicted, accepted, strict=True):
        words = _answer_words(prediction)
        answers = [_answer_words(text) for text in references or [""]]
        is_exact.append(words in answers)
        f1_scores.append(max(1.0 if words == answer else _overlap_f1(words, answer) for answer in answers))
    return {"exact_match": fmean(is_exact), "f1": fmean(f1_scores)}


def _split_words(text: str) -> list[str]:
    """Split a text into lower-case words, without punctuation. Each Chinese character counts as a word."""
    return _WORD.findall(text.lower())


def _answer_words(text: str) -> list[str]:
    """Split an answer as SQuAD does: punctuation is removed and divides no words, and articles do not count."""
    without_punctuation = "".join(char for char in text if unicodedata.category(char)[0] not in "PS")
    return [word for word in _split_words(without_punctuation) if word not in ("a", "an", "the")]


def _overlap_f1(predicted: Iterable[Hashable], true: Iterable[Hashable]) -> float:
    predicted_counts = Counter(predicted)
    true_counts = Counter(true)
    return 2 * (predicted_counts & true_counts).total() / max(1, predicted_counts.total() + true_counts.total())


def _subsequence_f1(first: list[str], second: list[str]) -> float:
    """Compute the F-score of the longest common subsequence."""
    lengths = [0] * (len(second) + 1)
    for word in first:
        previous = lengths[:]
        for index, other in enumerate(second):
            lengths[index + 1] = previous[index] + 1 if word == other else max(previous[index + 1], lengths[index])
    return 2 * lengths[-1] / max(1, len(first) + len(second))
