"""The document layer: translates the segments of a document or the rows of a table, on top of the text layer.

It adds what concerns a whole input: the progress bar, the glossary, the list of suspects, and unreadable text.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, compress, groupby, tee
from typing import Any

from tqdm import tqdm

from ..data.sources.source import DataCounts
from ..tokenization.boundaries import text_size
from ..tokenization.readability import UNREADABLE, Readability
from ..utils.logging import logger
from .batches import by_length
from .chinese_scripts import in_script
from .glossary import Glossary
from .segments import Segment, to_parts, to_texts
from .suspects import SuspectList, find_doubts
from .text.protected_text import PartKind, Parts, Protected, find_protected, split_texts
from .text.text_engine import Output, TextEngine, TranslatorProfile
from .text.text_translator import TextTranslator, Translation

_SIZE_AT_ONCE = 200_000  # by `text_size`. The tokens of a text take a hundred times its memory.
_PUNCTUATION = " ,.:;!?()，。：；！？（）"
_ENDS_WITHOUT_PUNCTUATION = re.compile(r"[\w}]\s*\Z")
_FULL_STOP = re.compile(r"(?<!\.)[.。](?=\s*\Z)")

_Result = tuple[list[str] | None, list[str]]  # a segment's new texts, and the reasons to doubt them


class DocumentTranslator:
    """Translates one input. `decoding` holds the batch size and the other options of the engine."""

    def __init__(
        self, engine: TextEngine, profile: TranslatorProfile, glossary: Glossary, suspects: SuspectList, **decoding: Any
    ) -> None:
        def generate(texts: list[str]) -> list[Output]:
            converted = [in_script(text, profile.source_script) for text in texts] if profile.source_script else texts
            return engine.generate(converted, scored=True, **decoding)

        self.profile = profile
        self.glossary = glossary
        self.suspects = suspects
        self._text_layer = TextTranslator(generate, engine.count_tokens, profile)
        self._readability = Readability(engine.tokenizer, "seq2seq")
        self._segments_per_step = engine.batches_at_once * decoding["batch_size"]

    def translate(
        self, segments: Iterable[Segment], progress: tqdm, protect: bool = False
    ) -> Iterator[list[str] | None]:
        """Yield the new texts of each segment in order, or None for a segment that the vocabulary cannot read.

        With `protect`, placeholders and addresses are kept even from a model that was trained to rewrite them.
        """
        for_model, for_list = tee(segments)
        step = partial(self._translate_step, protect=protect)
        results = by_length(step, for_model, _size, self._segments_per_step, progress)
        for segment, (texts, doubts) in self._readability.all_or_none(zip(for_list, results, strict=True)):
            if texts is not None:
                self.suspects.add(segment, texts, doubts)
            yield texts

    def finish(self) -> None:
        """Report on all that has been translated."""
        DataCounts(skipped=Counter({UNREADABLE: self._readability.unreadable})).report()
        if self.glossary.translations and not self.glossary.is_used:
            logger.warning("No term of the glossary is in the input. Its first column must have the source's language.")
        self.suspects.finish()

    def _translate_step(self, segments: Sequence[Segment], protect: bool) -> Iterator[_Result]:
        sizes = accumulate(map(_size, segments))
        for _, group in groupby(segments, lambda _: next(sizes) // _SIZE_AT_ONCE):
            yield from self._translate_together(list(group), protect)

    def _translate_together(self, segments: Sequence[Segment], protect: bool) -> Iterator[_Result]:
        are_readable = self._readability.judge([[" ".join(segment.texts)] for segment in segments])
        sources = list(map(to_parts, compress(segments, are_readable)))
        if protect and not self.profile.protects:
            sources = [_isolated(split_texts(parts, find_protected)) for parts in sources]
        sources = list(map(self._text_layer.protect, sources))
        results = (
            (to_texts(translation.parts), find_doubts(source, translation, self.profile))
            for source, translation in self._with_glossary(sources)
        )
        return (next(results) if is_readable else (None, []) for is_readable in are_readable)

    def _with_glossary(self, sources: list[Parts]) -> list[tuple[Parts, Translation]]:
        """Translate the sources, and again with their terms protected if the translation lacks a term.

        A model that chooses a term's translation by itself also fits the rest of the sentence to the term.
        """
        pairs = list(zip(sources, self._text_layer.translate(sources), strict=True))
        rows = [row for row, (source, new) in enumerate(pairs) if not self.glossary.is_followed(source, new.parts)]
        fixed = [self.glossary.with_terms_fixed(sources[row]) for row in rows]
        for row, source, translation in zip(rows, fixed, self._text_layer.translate(fixed), strict=True):
            pairs[row] = source, translation
        return pairs


def _isolated(parts: Parts) -> Parts:
    """Make each text between the protected parts an input of its own, so that a model of dates gets only a date."""
    if all(isinstance(part, str) for part in parts):
        return parts
    isolated: Parts = []
    for part in parts:
        if isinstance(part, Protected):
            isolated.append(replace(part, kind=PartKind.SEPARATOR))
        elif any(map(str.isalnum, part)):
            before, text, after = part.partition(part.strip(_PUNCTUATION))
            isolated += [Protected(before, PartKind.SEPARATOR), text, Protected(after, PartKind.SEPARATOR)]
        else:
            isolated.append(Protected(part, PartKind.SEPARATOR))
    return isolated


def without_added_stop(source: list[str], translation: list[str]) -> list[str]:
    """Remove the full stop with which a model of sentences ends a heading or a label that had none."""
    filled = [index for index, text in enumerate(translation) if text.strip()]
    if not filled or not _ENDS_WITHOUT_PUNCTUATION.search("".join(source)):
        return translation
    return [_FULL_STOP.sub("", text) if index == filled[-1] else text for index, text in enumerate(translation)]


def _size(segment: Segment) -> int:
    return text_size("".join(segment.texts))
