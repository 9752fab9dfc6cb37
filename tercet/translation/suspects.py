"""Finds the reasons to doubt a translation, and lists the suspect ones on screen and in a table."""

import math
import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..data.output.writers import WRITERS
from ..data.sources.source import DataCounts
from ..storage.files import replacing_output
from ..tokenization.boundaries import text_size
from ..utils.logging import logger
from .segments import Segment
from .text.protected_text import Parts, has_letters, plain_text_of, text_of
from .text.text_engine import Output, TranslatorProfile
from .text.text_translator import Translation

_MAX_SHOWN = 50
_COLUMNS = ("location", "doubts", "source", "translation")
_MIN_CONFIDENCE = 0.4  # the geometric mean of the probabilities of an output's tokens
_MAX_RATIO = 1.8  # by which an output may be longer or shorter than was usual in training
_MAX_RATIO_IF_UNKNOWN = 2.5  # for a model that has not recorded what was usual
_SLACK = 10  # added to both sizes, since short texts vary more
_NUMBER = re.compile(r"\d+(?:[.,:'’\u00a0\u202f]\d+| \d{3}\b)*")
_CHINESE_NUMBER = re.compile("[〇零一二两兩三四五六七八九十百千万萬亿億]+")
_CHINESE_DIGITS = str.maketrans("〇零一二两兩三四五六七八九", "0012223456789", "十百千万萬亿億")
_LOOP = re.compile(r"(.{8,60}?)\1{2,}|(.{1,7}?)\2{3,}")


def find_doubts(source: Parts, translation: Translation, profile: TranslatorProfile) -> list[str]:
    """Return each reason to doubt a translation, as a phrase."""
    doubts = [f"the model lost {text_of([part])!r}, so its place is a guess" for part in translation.lost]
    if profile.protects:
        lost = _lost_numbers(plain_text_of(source), plain_text_of(translation.parts))
        doubts += [f"the number {number} is missing" for number in lost]
    for text, output in translation.steps:
        doubts += _doubts_of_step(text, output, profile)
    scores = [output.score for _, output in translation.steps if output.score is not None]
    if (confidence := math.exp(min(scores, default=0))) < _MIN_CONFIDENCE:
        doubts.append(f"low confidence ({confidence:.2f})")
    return list(dict.fromkeys(doubts))


def _doubts_of_step(text: str, output: Output, profile: TranslatorProfile) -> Iterator[str]:
    if not output.is_finished:
        yield "the output reached the length limit"
    if (profile.protects or profile.summarizes) and _has_loop(output.text) and not _has_loop(text):
        yield "the output repeats itself"
    if profile.protects:
        expected = (profile.length_ratio or 1) * text_size(text)
        ratio = (text_size(output.text) + _SLACK) / (expected + _SLACK)
        limit = _MAX_RATIO if profile.length_ratio else _MAX_RATIO_IF_UNKNOWN
        if not 1 / limit <= ratio <= limit or not output.text:
            yield f"the output is far {'longer' if ratio > 1 else 'shorter'} than is usual"
    if output.source_tokens > profile.input_length:
        yield "the source is longer than any in training"


def _has_loop(text: str) -> bool:
    return any(has_letters(loop[0]) for loop in _LOOP.finditer(f"{text} "))


def _lost_numbers(source: str, translation: str) -> list[str]:
    """Return the source's numbers that the translation lacks. 1,500.5 equals 1.500,5, and 25 equals 二十五."""
    if not (numbers := _NUMBER.findall(source)):
        return []
    written = _NUMBER.findall(translation)
    found = {_digits(number) for number in (*written, *re.findall(r"\d+", translation))}
    # Words such as 千 stand for zeros, so the Chinese numbers are compared without any.
    spelled = (re.sub("^十", "一", number) for number in _CHINESE_NUMBER.findall(translation))
    in_chinese = {number.translate(_CHINESE_DIGITS).replace("0", "") for number in spelled}

    def is_kept(number: str) -> bool:
        has_all_groups = found.issuperset(map(_digits, re.findall(r"\d+", number)))  # as a date in another order has
        return _digits(number) in found or has_all_groups or _digits(number).replace("0", "") in in_chinese

    return [number for number in numbers if not is_kept(number)]


def _digits(number: str) -> str:
    return "".join(str(unicodedata.decimal(digit)) for digit in number if digit.isdecimal()).lstrip("0")


@dataclass
class SuspectList:
    file: str | os.PathLike[str] | None = None
    checked: int = 0
    suspects: int = 0
    kept: int = 0  # texts of a document that stay in the source language
    unshown: list[str] = field(default_factory=list)  # the lines wait, or they would break into the progress bar
    rows: list[dict[int, str]] = field(default_factory=list)  # kept only for the file

    def add(self, segment: Segment, translation: list[str], doubts: list[str]) -> None:
        """Count a translation, and list it if there are doubts."""
        self.checked += 1
        if doubts:
            self.suspects += 1
            self._list(segment, translation, doubts)

    def add_kept(self, segment: Segment, reason: str) -> None:
        """List a text that stays in the source language."""
        self.kept += 1
        self._list(segment, segment.texts, [reason])

    def _list(self, segment: Segment, translation: list[str], doubts: list[str]) -> None:
        if self.suspects + self.kept <= _MAX_SHOWN:
            self.unshown.append(f"Check {segment.location}: {'; '.join(doubts)}.")
        if self.file is not None:
            texts = map(segment.with_markup, (segment.texts, translation))
            self.rows.append(dict(enumerate((segment.location, "; ".join(doubts), *texts))))

    def show(self) -> None:
        while self.unshown:
            logger.warning(self.unshown.pop(0))

    def finish(self) -> None:
        """Show the list, write the file, and say how many translations are suspect."""
        self.show()
        summary = f"{self.suspects:,} of {self.checked:,} translations are suspect."
        if self.kept:
            summary += f" {self.kept:,} texts are left untranslated."
        if self.file is not None:
            with replacing_output(self.file) as path:
                WRITERS[Path(self.file).suffix.lower()].write(path, _COLUMNS, self.rows, DataCounts())
            logger.info(f"{summary} They are listed in {self.file}.")
        elif self.suspects + self.kept > _MAX_SHOWN:
            logger.warning(f"{summary} The first {_MAX_SHOWN} are above. For all, pass --suspects FILE.csv.")
