"""Gives a model a sentence without its protected parts, and puts those back into the translation.

A model that has learnt to copy placeholder tokens reads the whole sentence, with one such token for each part. The
tokens are control characters, which a tokenizer with byte fallback does not split. Any other model reads the text
between the parts.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from ...tokenization.boundaries import HAN, is_spaced, space_between
from .protected_text import MASK, MASKS, PartKind, Slot, has_letters

# Each kind is numbered from the start of its sentence. A tag's token comes before the space, so that it splits no
# word: `a <b>big</b> dog` is `a\x01 big\x05 dog`. Saved models depend on all this.
WORD_TOKENS = "\x0e\x0f\x10\x11"
OPENING_TOKENS = "\x01\x02\x03\x04"
CLOSING_TOKENS = "\x05\x06\x07\x08"
PLACEHOLDER_TOKENS = WORD_TOKENS + OPENING_TOKENS + CLOSING_TOKENS

Slots = Mapping[str, Slot]

_PLACEHOLDER = re.compile(f"(?P<space> ?)(?P<token>[{PLACEHOLDER_TOKENS}])")
_TAG_TOKEN = re.compile(f"([{OPENING_TOKENS}{CLOSING_TOKENS}])")
_WORD = re.compile(rf"\s*(?:[^\W{HAN}\u3040-\u30ff]+|\S)")  # a word or a sign, with the space before it
_SPACE_BEFORE_TAGS = re.compile(rf"(?<!\s)(\s+)([{OPENING_TOKENS}{CLOSING_TOKENS}]+)")
_FRAGMENT = re.compile(r"([\s,.;:!?)/，。；：！？、）-]*)(.*?)([\s(/（-]*)", re.DOTALL)
_ADDED_STOP = re.compile(r"[.。!！]\Z")
_PAUSES = ",.;:!?"
_ALL_PAUSES = _PAUSES + "，。；：！？"


class Restored(NamedTuple):
    text: str  # with masks
    lost: str = ""  # the masks whose placeholder tokens the model left out or misplaced


def with_placeholder_tokens(sentence: str, slots: Slots) -> tuple[str, dict[str, str]] | None:
    """Return the text for a model and the mask of each placeholder token, or None if the tokens run out."""
    words, openings, closings = map(iter, (WORD_TOKENS, OPENING_TOKENS, CLOSING_TOKENS))
    text = _without_breaks(sentence, slots)
    masks = {}
    for mask in MASK.findall(text):
        slot = slots[mask]
        unused = words if slot.kind is PartKind.WORD else openings if slot.opens else closings
        if (token := next(unused, None)) is None:
            return None
        masks[token] = mask
        text = text.replace(mask, token)
    return tags_before_spaces(text), masks


def tags_before_spaces(text: str) -> str:
    return _SPACE_BEFORE_TAGS.sub(r"\2\1", text)


class WholeSentence:
    """Translates a sentence in one piece.

    Tags disturb a model a little. So a sentence with tags is translated without them too, which gives the words.
    """

    def __init__(self, sentence: str, slots: Slots, text: str, masks: dict[str, str]) -> None:
        self.sentence = sentence
        self.slots = slots
        self.masks = masks
        self.inputs = list(dict.fromkeys([text, _TAG_TOKEN.sub("", text).strip()]))

    def restore(self, outputs: Sequence[str]) -> Restored | None:
        """Return the translation with its masks, or None if words have changed places that must not."""
        unused = dict(self.masks)

        def masked(found: re.Match[str]) -> str:
            return found["space"] + unused.pop(found["token"]) if found["token"] in unused else ""

        output = _transfer_tags(*outputs) if outputs[1:] else outputs[0]
        text = _PLACEHOLDER.sub(masked, MASK.sub("", output)).strip()
        fixed = [mask for mask in MASK.findall(self.sentence) if not self.slots[mask].may_move]
        words = [mask for mask in fixed if self.slots[mask].kind is PartKind.WORD and mask in text]
        if words != sorted(words, key=text.index):
            return None
        lost = "".join(unused.values())
        misplaced = _out_of_order(fixed, words, text) + _closed_too_early(text, self.sentence, self.slots)
        for mask in dict.fromkeys(misplaced):
            text = text.replace(mask, "")
            lost += mask
        return Restored(_respace(_insert_missing(text, self.sentence, self.slots), self.slots), lost)


class Fragments:
    """Translates the fragments between the protected parts of a sentence, each by itself."""

    def __init__(self, sentence: str, slots: Slots) -> None:
        self.sentence = sentence
        self.slots = slots
        pieces = re.split(f"([{MASKS}])", _without_breaks(sentence, slots))
        self.pieces = [match.groups() for match in map(_FRAGMENT.fullmatch, pieces) if match]
        self.inputs = [text for _, text, _ in self.pieces if has_letters(text)]

    def restore(self, outputs: Sequence[str]) -> Restored:
        remaining = iter(outputs)
        text = ""
        for before, fragment, after in self.pieces:
            if has_letters(fragment):
                output = re.sub(f"[{MASKS}{PLACEHOLDER_TOKENS}]", "", next(remaining)).strip()
                # A model of sentences ends whatever it writes with a full stop.
                fragment = output if _ADDED_STOP.search(fragment) else _ADDED_STOP.sub("", output)
            text += before + fragment + after
        return Restored(_respace(_insert_missing(text, self.sentence, self.slots), self.slots))


def _transfer_tags(tagged: str, plain: str) -> str:
    """Return the translation `plain` with each tag token of the translation `tagged` at the matching word."""
    words: list[str] = []
    tags = []  # each with the number of words before it
    for piece in _TAG_TOKEN.split(tagged):
        if _TAG_TOKEN.match(piece):
            tags.append((piece, len(words)))
        else:
            words += _WORD.findall(piece)
    targets = _WORD.findall(_TAG_TOKEN.sub("", plain))
    source_words, target_words = ([word.strip().lower() for word in side] for side in (words, targets))
    blocks = SequenceMatcher(None, source_words, target_words, autojunk=False).get_opcodes()

    placed: dict[int, str] = defaultdict(str)
    for tag, position in tags:
        word = position if tag in OPENING_TOKENS else position - 1  # the word that the tag belongs to
        new_position = len(targets) if position else 0
        for _, start, end, new_start, new_end in blocks:
            if start <= word < end:
                new_position = new_start + round((position - start) * (new_end - new_start) / (end - start))
        placed[new_position] += tag
    return "".join(placed[position] + word for position, word in enumerate([*targets, ""]))


def _without_breaks(sentence: str, slots: Slots) -> str:
    for mask in MASK.findall(sentence):
        if slots[mask].kind is PartKind.BREAK:
            left, _, right = map(str.strip, sentence.partition(mask))
            sentence = left + space_between(left, right) + right
    return sentence


def _out_of_order(fixed: list[str], settled: list[str], text: str) -> list[str]:
    """Return the `fixed` masks that must be removed to leave the rest in order. The `settled` masks stay."""
    misplaced = []
    kept = list(settled)
    for mask in fixed:
        if mask in text and mask not in kept:
            if sorted([*kept, mask]) == sorted([*kept, mask], key=text.index):
                kept.append(mask)
            else:
                misplaced.append(mask)
    return misplaced


def _closed_too_early(text: str, sentence: str, slots: Slots) -> list[str]:
    """Return the closing tags that come right after their opening tag, which would leave a link without its text."""
    tags = [mask for mask in MASK.findall(sentence) if slots[mask].kind is PartKind.TAG]
    pairs = ((one, other) for one, other in pairwise(tags) if slots[one].opens and not slots[other].opens)
    return [closing for opening, closing in pairs if re.search(rf"{opening}\s*{closing}", text)]


def _insert_missing(text: str, sentence: str, slots: Slots) -> str:
    """Insert each mask of `sentence` that `text` lacks, between two words, and about as far from the start."""
    for mask in MASK.findall(sentence):
        if mask in text:
            continue
        fixed = [other for other in MASK.finditer(text) if not slots[other[0]].may_move]
        first = max((other.end() for other in fixed if other[0] < mask), default=0)
        last = min((other.start() for other in fixed if other[0] > mask), default=len(text))
        closes = slots[mask].kind is PartKind.TAG and not slots[mask].opens
        gaps = [at for at in range(first, last + 1) if _is_place(text[:at][-1:], text[at : at + 1], closes)]
        if slots[mask].kind is PartKind.TAG:  # some text must stay between a tag and its partner
            gaps = [at for at in gaps if has_letters(text[first:at] if closes else text[at:last])]
        wanted = len(text.rstrip(_ALL_PAUSES)) * sentence.index(mask) / max(1, len(sentence.rstrip(_ALL_PAUSES)) - 1)
        position = min(gaps, key=lambda gap: abs(gap - wanted), default=last if closes else first)
        text = text[:position] + mask + text[position:]
    return text


def _is_place(left: str, right: str, closes: bool) -> bool:
    """Return whether a part may go between two characters: a closing tag after a word, and any other before one."""
    if not left or not right or (left.isalpha() and right in _ALL_PAUSES):
        return bool(left) or not closes
    if not is_spaced(left + right):
        return (left if closes else right).isalnum()
    return right.isspace() if closes else left.isspace()


def _respace(text: str, slots: Slots) -> str:
    """Give each run of masks the spaces that its neighbours need, each on the proper side of a tag."""

    def respaced(run: re.Match[str]) -> str:
        left, right = text[run.start() - 1 : run.start()], text[run.end() : run.end() + 1]
        masks = MASK.findall(run[0])
        kinds = {slots[mask].kind for mask in masks}
        if PartKind.BREAK in kinds:
            return run[0].strip()
        if PartKind.WORD in kinds:
            return _spaced_words(left, run[0], right, slots)
        is_inside_a_word = slots[masks[0]].touches_before and slots[masks[-1]].touches_after
        needs_space = _ends_a_word(left) and _is_spaced_letter(right) and not is_inside_a_word
        if left and right and (needs_space or len(masks) < len(run[0])):
            masks.insert(next((at for at, mask in enumerate(masks) if slots[mask].opens), len(masks)), " ")
        return "".join(masks)

    return re.sub(rf"(?<!\s)\s*[{MASKS}][\s{MASKS}]*", respaced, text)


def _spaced_words(left: str, run: str, right: str, slots: Slots) -> str:
    """Separate a run from the words beside it. An address needs that in Chinese too, or a link would not end."""
    is_address = any(re.search("://|@|^www", slots[mask].text) for mask in MASK.findall(run))
    if run[0] in slots and not slots[run[0]].touches_before and (_ends_a_word(left) or (is_address and left.isalnum())):
        run = f" {run}"
    if run[-1] in slots and not slots[run[-1]].touches_after and right.isalnum() and (is_spaced(right) or is_address):
        run = f"{run} "
    masks = MASK.findall(run)
    if not is_spaced(left) and not is_spaced(slots[masks[0]].text[:1]):  # a glossary's term may be Chinese
        run = run.lstrip()
    if not is_spaced(slots[masks[-1]].text[-1:]) and not is_spaced(right):
        run = run.rstrip()
    for mask in masks:
        if slots[mask].opens:
            run = re.sub(rf"{mask}(\s+)", rf"\1{mask}", run)
    return run


def _is_spaced_letter(character: str) -> bool:
    return character.isalnum() and is_spaced(character)


def _ends_a_word(character: str) -> bool:
    return _is_spaced_letter(character) or (bool(character) and character in _PAUSES)
