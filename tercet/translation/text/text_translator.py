"""The text layer: splits each text as the model needs it, has the pieces translated, and joins the results."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from ...tokenization.boundaries import halve, space_between
from ...tokenization.sentences import find_sentences
from .placeholders import Fragments, Restored, WholeSentence, with_placeholder_tokens
from .protected_text import (
    MASK,
    MASKS,
    MaskedText,
    PartKind,
    Parts,
    find_line_ends,
    find_protected,
    has_letters,
    split_texts,
)
from .text_engine import Output, TranslatorProfile

_BULLET = re.compile(r"[-*•·–—>#♪]+\s+")
# The sentence splitter does not know masks. In their place it gets characters that act alike at a sentence's end.
_ACTS_LIKE = {PartKind.WORD: "口", PartKind.TAG: ")", PartKind.BREAK: " ", PartKind.SEPARATOR: " "}


class Translation(NamedTuple):
    parts: Parts
    steps: list[tuple[str, Output]]  # each input that gave words of the translation, with its output
    lost: Parts  # the protected parts that the model did not place, so that their places are guessed


@dataclass
class _Sentence:
    """Holds one input of the model, usually a sentence, and then its translation. Both are masked."""

    source: str
    method: WholeSentence | Fragments
    outputs: Sequence[Output] = ()
    restored: Restored | None = None


@dataclass(frozen=True)
class TextTranslator:
    """Translates texts of any length. `generate` and `count_tokens` usually come from a `TextEngine`."""

    generate: Callable[[list[str]], list[Output]]
    count_tokens: Callable[[str], int]
    profile: TranslatorProfile

    def protect(self, parts: Parts) -> Parts:
        """Protect the parts that this model must not read. For a model of sentences, line ends are among them."""
        parts = split_texts(parts, find_protected) if self.profile.protects else parts
        return split_texts(parts, find_line_ends) if self.profile.unit == "sentence" else parts

    def translate(self, texts: Sequence[Parts]) -> list[Translation]:
        """Translate texts that have been through `protect`. Each protected part is once in the translation."""
        translations = self._translate(texts)
        if not self.profile.summarizes:
            self._translate_cut_texts_again(texts, translations)
        outputs = [output for translation in translations for _, output in translation.steps]
        if unfinished := sum(not output.is_finished for output in outputs):
            warnings.warn(f"{unfinished} outputs were stopped at the length limit (max_new_tokens).", stacklevel=1)
        return translations

    def _translate_cut_texts_again(self, texts: Sequence[Parts], translations: list[Translation]) -> None:
        """Use shorter pieces where the translation of a long input has lost its end to the limit for an output."""
        length = self.profile.max_length // 2  # leaves room for a translation that is twice as long
        cut = [
            row
            for row, translation in enumerate(translations)
            if any(not output.is_finished and output.source_tokens > length for _, output in translation.steps)
        ]
        profile = replace(self.profile, input_length=min(length, self.profile.input_length), max_length=length)
        in_shorter_pieces = replace(self, profile=profile)
        for row, translation in zip(cut, in_shorter_pieces._translate([texts[row] for row in cut]), strict=True):
            translations[row] = translation

    def _translate(self, texts: Sequence[Parts]) -> list[Translation]:
        masked_texts = list(map(MaskedText.of, texts))
        plans = [list(self._plan(masked)) for masked in masked_texts]
        sentences = [step for plan in plans for step in plan if isinstance(step, _Sentence)]
        self._run(sentences)
        if reordered := [sentence for sentence in sentences if sentence.restored is None]:
            for sentence in reordered:
                sentence.method = Fragments(sentence.source, sentence.method.slots)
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
        separators = masked.masks(PartKind.SEPARATOR)
        edges = set(masked.masks(PartKind.TAG, PartKind.BREAK))
        unmasking = {ord(mask): "(" if slot.opens else _ACTS_LIKE[slot.kind] for mask, slot in masked.slots.items()}
        for block in re.split(f"([{separators}])", masked.text) if separators else [masked.text]:
            for unit in self._split(block, unmasking):
                before, text, after = _peel(unit, edges)
                if self.profile.protects and (bullet := _BULLET.match(text)):
                    before, text = before + bullet[0], text[bullet.end() :]
                if self.profile.copies_placeholders:
                    before, text, after = _with_partner_tags(before, text, after, masked)
                if has_letters(text) or (not self.profile.protects and MASK.sub("", text).strip()):
                    yield from (before, _Sentence(text, self._method(text, masked)), after)
                else:
                    yield unit

    def _method(self, text: str, masked: MaskedText) -> WholeSentence | Fragments:
        prepared = with_placeholder_tokens(text, masked.slots)
        if prepared and (self.profile.copies_placeholders or not prepared[1]):
            return WholeSentence(text, masked.slots, *prepared)
        return Fragments(text, masked.slots)

    def _split(self, text: str, unmasking: dict[int, str]) -> list[str]:
        """Split a text into sentences, or into paragraphs no longer than those that the model was trained on."""
        profile = self.profile
        takes_paragraphs = profile.unit == "paragraph"
        if takes_paragraphs and (profile.summarizes or self._fits(text, profile.input_length)):
            return [text]
        units: list[str] = []
        start = 0
        for found in find_sentences(text.translate(unmasking), profile.source_language):
            sentence = text[start : start + len(found)]
            start += len(found)
            if takes_paragraphs and units and self._fits(units[-1] + sentence, profile.input_length):
                units[-1] += sentence
            else:
                units += self._split_to_fit(sentence)
        return units

    def _split_to_fit(self, sentence: str) -> list[str]:
        """Halve a sentence until it is at most twice the trained length. Up to there, it translates better whole."""
        if len(sentence) < 2 or self._fits(sentence, min(2 * self.profile.input_length, self.profile.max_length)):
            return [sentence]
        return [piece for half in halve(sentence) for piece in self._split_to_fit(half)]

    def _fits(self, text: str, limit: int) -> bool:
        return self.count_tokens(MASK.sub("\x01", text).strip()) <= limit


def _peel(text: str, masks: set[str]) -> tuple[str, str, str]:
    """Split off the white space and the given masks at both ends of a text."""
    start, end = 0, len(text)
    while start < end and (text[start].isspace() or text[start] in masks):
        start += 1
    while start < end and (text[end - 1].isspace() or text[end - 1] in masks):
        end -= 1
    return text[:start], text[start:end], text[end:]


def _with_partner_tags(before: str, text: str, after: str, masked: MaskedText) -> tuple[str, str, str]:
    """Take back a tag from each edge whose partner is inside the sentence, since its words may move off the edge."""
    inner = [masked.slots[mask] for mask in MASK.findall(text) if masked.slots[mask].kind is PartKind.TAG]
    first, last = masked.slots.get(before[-1:]), masked.slots.get(after[:1])
    if inner and last and last.kind is PartKind.TAG and not last.opens and inner[-1].opens and text[-1].isalnum():
        text, after = text + after[0], after[1:]
    if inner and first and first.opens and not inner[0].opens:
        before, text = before[:-1], before[-1] + text
    return before, text, after


def _join(masked: MaskedText, plan: list[str | _Sentence]) -> Translation:
    """Put the translated sentences and the copied strings of one text together again."""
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
        steps += own_steps[-1:] if isinstance(step.method, WholeSentence) else own_steps
        lost += step.restored.lost
        gap, last_source, last_translation = "", step.source, translation
    return Translation(masked.unmask("".join(pieces) + gap), steps, masked.unmask(lost))


def _with_space(gap: str, space: str, masked: MaskedText) -> str:
    """Add or remove the space between two sentences, since Chinese has none. Any other gap stays as it is."""
    tags = gap.replace(" ", "", 1)
    if not re.fullmatch(f"[{MASKS}]*", tags) or any(masked.slots[mask].kind is not PartKind.TAG for mask in tags):
        return gap
    position = next((at for at, mask in enumerate(tags) if masked.slots[mask].opens), len(tags))
    return tags[:position] + space + tags[position:]
