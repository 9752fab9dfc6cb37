"""Finds the pairs that are untranslated, in the wrong language, or badly matched in length."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, Self

from ...data.languages import is_other_language, main_language
from ...tokenization.boundaries import text_size
from ...translation.chinese_scripts import SCRIPTS, script_of
from ...translation.text.protected_text import find_protected, has_letters, plain_text_of
from .reader import Pair

FAULTS = {
    "untranslated": "pairs whose target repeats the source",
    "wrong_language": "pairs with a side in the wrong language",
    "length_mismatch": "pairs whose lengths do not match",
}

_MAX_RATIO = 2.5  # by which a target may be longer or shorter than is usual for its source
_SLACK = 10  # added to both sizes, since short texts vary more
_MIN_SCRIPT_SHARE = 0.05  # of the rarer Chinese script, in a corpus that counts as mixed
_SHOWN_PAIRS = 3
_SHOWN_CHARACTERS = 200


@dataclass(frozen=True)
class UsualPair:
    """Describes the pairs of one corpus, so that the odd ones can be told."""

    languages: tuple[str | None, str | None]  # of the source and the target
    length_ratio: float
    is_summary: bool

    @classmethod
    def of(cls, sample: Sequence[Pair], is_summary: bool = False) -> Self:
        changed = [pair for pair in sample if pair.source != pair.target] or sample
        languages = main_language([pair.source for pair in changed]), main_language([pair.target for pair in changed])
        ratio = median([text_size(target) / text_size(source) for source, target in changed] or [1.0])
        return cls(languages, ratio, is_summary)

    @property
    def is_translation(self) -> bool:
        """Whether the two sides are known to be in different languages."""
        return all(self.languages) and self.languages[0] != self.languages[1]

    def fault_of(self, pair: Pair) -> str | None:
        """Return the first of `FAULTS` that a pair has."""
        source, target = (plain_text_of(find_protected(text)) for text in pair)
        if self.is_translation and has_letters(source) and source.casefold().split() == target.casefold().split():
            return "untranslated"
        if any(map(is_other_language, (source, target), self.languages)):
            return "wrong_language"
        ratio = (text_size(pair.target) + _SLACK) / (self.length_ratio * text_size(pair.source) + _SLACK)
        return "length_mismatch" if abs(math.log(ratio)) > math.log(_MAX_RATIO) and not self.is_summary else None

    def report(self, sample: Sequence[Pair]) -> dict[str, Any]:
        """Count the pairs that have each fault, and show the first few."""
        found: dict[str | None, list[Pair]] = {fault: [] for fault in (*FAULTS, None)}
        for pair in sample:
            found[self.fault_of(pair)].append(pair)

        def entry(pairs: list[Pair]) -> dict[str, Any]:
            first = [[text[:_SHOWN_CHARACTERS] for text in pair] for pair in pairs[:_SHOWN_PAIRS]]
            return {"count": len(pairs), "first": first}

        return {"checked": len(sample), **{fault: entry(found[fault]) for fault in FAULTS}}

    def count_scripts(self, sample: Sequence[Pair]) -> dict[str, dict[str, int]]:
        """Count the simplified and the traditional texts, on each side that is Chinese."""
        counts = {}
        for side, (name, language) in enumerate(zip(Pair._fields, self.languages, strict=True)):
            if language == "zh":
                found = Counter(script_of(pair[side]) for pair in sample)
                counts[name] = {script: found[script] for script in SCRIPTS}
        return counts

    def advice(self, sample: Sequence[Pair]) -> list[str]:
        """Say what is wrong with a sample of the training data, and which option cures that."""
        lines = []
        report = self.report(sample)
        if faults := [f"{count:,} {phrase}" for name, phrase in FAULTS.items() if (count := report[name]["count"])]:
            lines.append(
                f"{len(sample):,} pairs were checked, and there are {', '.join(faults)}. "
                "`tercet data` shows some, and --clean leaves them all out"
            )
        for side, counts in self.count_scripts(sample).items():
            if min(counts.values()) > _MIN_SCRIPT_SHARE * sum(counts.values()):
                lines.append(
                    f"the {side}s mix simplified and traditional Chinese ({counts['simplified']:,} against "
                    f"{counts['traditional']:,} in a sample). For one script, pass --chinese_script simplified or "
                    "traditional"
                )
        return lines
