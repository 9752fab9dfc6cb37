"""Scores text: a language model's likelihood, and translations, summaries and answers against their references."""

import math
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from difflib import SequenceMatcher
from itertools import chain, pairwise
from statistics import fmean
from typing import Any

from ..tokenization.boundaries import HAN

_MAX_EXPONENT = 700  # e to a much larger power overflows a float

# Besides Chinese, these scripts put no spaces between words: Thai, Lao, Tibetan, Burmese, Khmer and Japanese kana.
_UNSPACED = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc-\u30ff\uff66-\uff9f"
_WORD = re.compile(rf"[{HAN}{_UNSPACED}]|[^\s{HAN}{_UNSPACED}]+")
_BLEU_TOKENIZERS = {"spaced": "13a", "chinese": "zh", "unspaced": "char"}
_WORD_DEFINITIONS = {"spaced": "words", "chinese": "Chinese characters", "unspaced": "characters"}

# CMRC 2018 ignores only these marks. Its script leaves all but Chinese to NLTK, which `_CMRC_WORD` replaces.
_CMRC_PUNCTUATION = str.maketrans("", "", "-:_*^/\\~`+=，。：？！“”；’《》·、「」（）－～『』")
_CMRC_WORD = re.compile(rf"[^\W{HAN}]+(?:(?:\.|,(?=\d))[^\W{HAN}]+)*|\S")


def likelihood_scores(loss: float, tokens: int = 0, size: int = 0) -> dict[str, float]:
    """Compute perplexity from the mean loss. With the `size` of the `tokens` in bytes, also bits per byte."""
    scores = {"perplexity": math.exp(min(_MAX_EXPONENT, loss))}
    return scores | {"bits_per_byte": loss * tokens / math.log(2) / size} if size else scores


def text_scores(outputs: Sequence[str], targets: Sequence[str], rouge: bool = False) -> dict[str, Any]:
    """Compute sacreBLEU and chrF, from 0 to 100, exact match, and on request ROUGE. Also names their definitions.

    The targets' writing system decides the tokenization.
    """
    import sacrebleu

    system = _writing_system(targets)
    scores: dict[str, Any] = {}
    bleu = sacrebleu.BLEU(tokenize=_BLEU_TOKENIZERS[system], force=True)
    for name, metric in (("bleu", bleu), ("chrf", sacrebleu.CHRF())):
        scores[name] = min(100.0, metric.corpus_score(list(outputs), [list(targets)]).score)
        scores[f"{name}_signature"] = str(metric.get_signature())
    scores["exact_match"] = fmean(output == target for output, target in zip(outputs, targets, strict=True))
    if rouge:
        scores |= rouge_scores(outputs, targets)
        scores["rouge_definition"] = f"F-measure over lower-cased {_WORD_DEFINITIONS[system]}, without stemming"
    return scores


def rouge_scores(outputs: Sequence[str], targets: Sequence[str]) -> dict[str, float]:
    """Compute the F-scores of ROUGE-1, ROUGE-2 and ROUGE-L, from 0 to 1, without stemming.

    The `rouge_score` package is not used, because it drops all text that is not in the Latin alphabet.
    """
    pairs = [(_split_words(output), _split_words(target)) for output, target in zip(outputs, targets, strict=True)]
    return {
        "rouge1": fmean(_overlap_f1(output, target) for output, target in pairs),
        "rouge2": fmean(_overlap_f1(pairwise(output), pairwise(target)) for output, target in pairs),
        "rougeL": fmean(_subsequence_f1(output, target) for output, target in pairs),
    }


def answer_scores(predicted: Sequence[str], accepted: Sequence[Sequence[str]]) -> dict[str, float]:
    """Compute exact match and F1, from 0 to 1, against the closest accepted answer.

    Chinese answers are scored as in CMRC 2018, and all others as in SQuAD.
    """
    score = _cmrc_scores if _writing_system(chain.from_iterable(accepted)) == "chinese" else _squad_scores
    is_exact = []
    f1_scores = []
    for prediction, references in zip(predicted, accepted, strict=True):
        scores = [score(prediction, reference) for reference in references or [""]]
        is_exact.append(any(exact for exact, _ in scores))
        f1_scores.append(max(1.0 if exact else f1 for exact, f1 in scores))
    return {"exact_match": fmean(is_exact), "f1": fmean(f1_scores)}


def _writing_system(texts: Iterable[str]) -> str:
    """Return how most of the text is written: "spaced", "chinese" or, as Japanese and Thai are, "unspaced"."""
    text, chinese = re.subn(f"[{HAN}]", " ", " ".join(texts))
    text, unspaced = re.subn(f"[{_UNSPACED}]", " ", text)
    words = sum(not word.isdecimal() for word in _split_words(text))
    if chinese + unspaced <= words:
        return "spaced"
    return "chinese" if chinese > 10 * unspaced else "unspaced"  # Japanese has Chinese characters too


def _split_words(text: str) -> list[str]:
    """Split a text into lower-case words, without punctuation. In an unspaced script, each character is a word.

    Combining marks, such as the vowel signs of Hindi, belong to their word. Python's `\\w` does not match them.
    """
    return _WORD.findall("".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in text.lower()))


def _squad_scores(prediction: str, reference: str) -> tuple[bool, float]:
    """Return whether two answers have the same words, and the F1 of their words in any order."""
    predicted_words = _squad_words(prediction)
    true_words = _squad_words(reference)
    return predicted_words == true_words, _overlap_f1(predicted_words, true_words)


def _squad_words(text: str) -> list[str]:
    """Split an answer as SQuAD does: punctuation is removed and divides no words, and articles do not count."""
    kept = (char for char in text.lower() if char not in string.punctuation and unicodedata.category(char)[0] != "P")
    return [word for word in _WORD.findall("".join(kept)) if word not in ("a", "an", "the")]


def _cmrc_scores(prediction: str, reference: str) -> tuple[bool, float]:
    """Return whether two answers are the same text, and the F1 of their longest common substring."""
    first, second = (text.lower().strip().translate(_CMRC_PUNCTUATION) for text in (prediction, reference))
    first_words = _CMRC_WORD.findall(first)
    second_words = _CMRC_WORD.findall(second)
    common = SequenceMatcher(None, first_words, second_words, autojunk=False).find_longest_match().size
    return first == second, 2 * common / max(1, len(first_words) + len(second_words))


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
