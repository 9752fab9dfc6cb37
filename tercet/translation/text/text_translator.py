"""Translates texts of any length with any engine: splits each as the model needs it, and joins the results."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from ...tokenization.boundaries import halve, space_between
from ...tokenization.sentences import find_sentences
from .placeholders import Between, Restored, Whole, with_placeholder_tokens
from .protected_text import (
    MASK,
    MASKS,
    MaskedText,
    PartKind,
    Parts,
    Protected,
    find_protected,
    has_letters,
    split_at,
    split_texts,
)
from .text_engine import Output, TranslatorFacts

_LINE_END = re.compile(r"\r\n?|[\n\u2028\u2029]")
_BULLET = re.compile(r"[-*•·–—>#♪]+\s+")


class Translation(NamedTuple):
    parts: Parts
    steps: list[tuple[str, Output]]  # each input that gave words of the translation, with its output
    lost: Parts  # the protected parts that the model did not place, so that their places are guessed


@dataclass
class _Sentence:
    """Holds one input of the model, usually a sentence, and then its translation. Both are masked."""

    source: str
    method: Whole | Between
    outputs: Sequence[Output] = ()
    restored: Restored | None = None


@dataclass(frozen=True)
class TextTranslator:
    generate: Callable[[list[str]], list[Output]]
    count_tokens: Callable[[str], int]
    facts: TranslatorFacts

    def protect(self, parts: Parts) -> Parts:
        """Find what this model must not read. A model of sentences has not seen line ends either."""
        parts = split_texts(parts, find_protected) if self.facts.protects else parts
        return split_texts(parts, _find_line_ends) if self.facts.unit == "sentence" else parts

    def translate(self, texts: Sequence[Parts]) -> list[Translation]:
        """Translate texts that have been through `protect`. Each protected part is once in the translation."""
        translations = self._translate(texts)
        if not self.facts.summarizes:
            self._translate_cut_texts_again(texts, translations)
        outputs = [output for translation in translations for _, output in translation.steps]
        if unfinished := sum(not output.is_finished for output in outputs):
            warnings.warn(f"{unfinished} outputs were stopped at the length limit (max_new_tokens).", stacklevel=1)
        return translations

    def _translate_cut_texts_again(self, texts: Sequence[Parts], translations: list[Translation]) -> None:
        """Use shorter pieces where the translation of a long input has lost its end to the limit for an output."""
        length = self.facts.max_length // 2  # leaves room for a translation that is twice as long
        cut = [
            row
            for row, translation in enumerate(translations)
            if any(not output.is_finished and output.source_tokens > length for _, output in translation.steps)
        ]
        facts = replace(self.facts, input_length=min(length, self.facts.input_length), max_length=length)
        in_shorter_pieces = replace(self, facts=facts)
        for row, translation in zip(cut, in_shorter_pieces._translate([texts[row] for row in cut]), strict=True):
            translations[row] = translation

    def _translate(self, texts: Sequence[Parts]) -> list[Translation]:
        masked_texts = list(map(MaskedText.of, texts))
        plans = [list(self._plan(masked)) for masked in masked_texts]
        sentences = [step for plan in plans for step in plan if isinstance(step, _Sentence)]
        self._run(sentences)
        if reordered := [sentence for sentence in sentences if sentence.restored is None]:
            for sentence in reordered:
                sentence.method = Between(sentence.source, sentence.method.slots)
            self._run(reordered)
        return list(map(_join, masked_texts, plans))

    def _run(self, sentences: list[_Sentence]) -> None:
        inputs = [text for sentence in sentences for text in sentence.method.inputs]
        outputs = iter(self.generate(inputs) if inputs else ())
        for sentence in sentences:
            sentence.outputs = list(islice(outputs, len(sentence.method.inputs)))
            texts = [output.text for output in sentence.outputs]
            is_unchanged = texts == sentence.method.inputs
            sentence.restored = Restored(sentence.source) if is_unchanged else sentence.method.restore(texts)

    def _plan(self, masked: MaskedText) -> Iterator[str | _Sentence]:
        """Split a text into what the model gets, and the strings around that, which are copied."""
        walls = masked.masks(PartKind.SEPARATOR)
        edges = masked.masks(PartKind.TAG, PartKind.BREAK)
        shadows = _shadows(masked)
        for block in re.split(f"([{walls}])", masked.text) if walls else [masked.text]:
            for unit in self._split(block, shadows):
                before, text, after = _peel(unit, edges)
                if self.facts.protects and (bullet := _BULLET.match(text)):
                    before, text = before + bullet[0], text[bullet.end() :]
                if self.facts.copies_stand_ins:
                    before, text, after = _with_partner_tags(before, text, after, masked)
                if has_letters(text) or (not self.facts.protects and MASK.sub("", text).strip()):
                    yield from (before, _Sentence(text, self._method(text, masked)), after)
                else:
                    yield unit

    def _method(self, text: str, masked: MaskedText) -> Whole | Between:
        prepared = with_placeholder_tokens(text, masked.slots)
        if prepared and (self.facts.copies_stand_ins or not prepared[1]):
            return Whole(text, masked.slots, *prepared)
        return Between(text, masked.slots)

    def _split(self, text: str, shadows: dict[int, str]) -> list[str]:
        """Split a text into sentences, or into paragraphs no longer than those that the model was trained on."""
        facts = self.facts
        takes_paragraphs = facts.unit == "paragraph"
        if takes_paragraphs and (facts.summarizes or self._fits(text, facts.input_length)):
            return [text]
        units: list[str] = []
        start = 0
        for found in find_sentences(text.translate(shadows), facts.source_language):
            sentence = text[start : start + len(found)]
            start += len(found)
            if takes_paragraphs and units and self._fits(units[-1] + sentence, facts.input_length):
                units[-1] += sentence
            else:
                units += self._split_to_fit(sentence)
        return units

    def _split_to_fit(self, sentence: str) -> list[str]:
        """Halve a sentence until it is at most twice the trained length. Up to there, it translates better whole."""
        if len(sentence) < 2 or self._fits(sentence, min(2 * self.facts.input_length, self.facts.max_length)):
            return [sentence]
        return [piece for half in halve(sentence) for piece in self._split_to_fit(half)]

    def _fits(self, text: str, limit: int) -> bool:
        return self.count_tokens(MASK.sub("\x01", text).strip()) <= limit


def _find_line_ends(text: str) -> Parts:
    return split_at(text, ((end.span(), Protected(end[0], PartKind.BREAK)) for end in _LINE_END.finditer(text)))


def _shadows(masked: MaskedText) -> dict[int, str]:
    """Return a character for each mask, which acts as the slot does at the end of a sentence."""
    by_role = {PartKind.WORD: "口", PartKind.TAG: ")", PartKind.BREAK: " ", PartKind.SEPARATOR: " "}
    return {ord(mask): "(" if slot.opens else by_role[slot.role] for mask, slot in masked.slots.items()}


def _peel(text: str, masks: str) -> tuple[str, str, str]:
    """Split off the white space and the given masks at both ends of a text."""
    start, end = 0, len(text)
    while start < end and (text[start].isspace() or text[start] in masks):
        start += 1
    while start < end and (text[end - 1].isspace() or text[end - 1] in masks):
        end -= 1
    return text[:start], text[start:end], text[end:]


def _with_partner_tags(before: str, text: str, after: str, masked: MaskedText) -> tuple[str, str, str]:
    """Take back a tag from each edge whose partner is inside the sentence, since its words may move off the edge."""
    inner = [masked.slots[mask] for mask in MASK.findall(text) if masked.slots[mask].role is PartKind.TAG]
    first, last = masked.slots.get(before[-1:]), masked.slots.get(after[:1])
    if inner and last and last.role is PartKind.TAG and not last.opens and inner[-1].opens and text[-1].isalnum():
        text, after = text + after[0], after[1:]
    if inner and first and first.opens and not inner[0].opens:
        before, text = before[:-1], before[-1] + text
    return before, text, after


def _join(masked: MaskedText, plan: list[str | _Sentence]) -> Translation:
    pieces = []
    steps: list[tuple[str, Output]] = []
    lost = ""
    gap = ""
    last_source = last_translation = ""
    for step in plan:
        if isinstance(step, str):
            gap += step
            continue
        assert step.restored
        translation = step.restored.text
        space = space_between(last_translation, translation)
        if last_translation and translation and space != space_between(last_source, step.source):
            gap = _with_space(gap, space, masked)
        pieces += [gap, translation]
        own_steps = list(zip(step.method.inputs, step.outputs, strict=True))
        steps += own_steps[-1:] if isinstance(step.method, Whole) else own_steps
        lost += step.restored.lost
        gap, last_source, last_translation = "", step.source, translation
    return Translation(masked.unmask("".join(pieces) + gap), steps, masked.unmask(lost))


def _with_space(gap: str, space: str, masked: MaskedText) -> str:
    """Add or remove the space between two sentences, since Chinese has none. Any other gap stays as it is."""
    tags = gap.replace(" ", "", 1)
    if not re.fullmatch(f"[{MASKS}]*", tags) or any(masked.slots[mask].role is not PartKind.TAG for mask in tags):
        return gap
    position = next((at for at, mask in enumerate(tags) if masked.slots[mask].opens), len(tags))
    return tags[:position] + space + tags[position:]
