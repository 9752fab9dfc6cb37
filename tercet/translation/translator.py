"""Translates the segments of a document or the rows of a table: follows a glossary, and lists the suspect results.

Takes the full stop off a translated heading or label. A model of sentences ends whatever it writes with one.

MERGED: rewrite this docstring as one idea.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import tee

from tqdm import tqdm

from ..tokenization.boundaries import text_size
from ..utils.logging import logger
from .batches import by_length
from .glossary import Glossary
from .languages import in_script
from .segments import Pieces, Segment, to_parts, to_pieces
from .suspects import SuspectList, find_doubts
from .text.text_translator import Output, TextTranslator

_ENDS_WITHOUT_PUNCTUATION = re.compile(r"[\w}]\s*\Z")
_FULL_STOP = re.compile(r"(?<!\.)[.。](?=\s*\Z)")


def without_added_stop(source: Pieces, translation: Pieces) -> Pieces:
    """Return the translation without its last full stop, if the source ends without punctuation."""
    source_text = "".join(piece for piece in source if isinstance(piece, str))
    texts = [index for index, piece in enumerate(translation) if isinstance(piece, str) and piece.strip()]
    if not texts or not _ENDS_WITHOUT_PUNCTUATION.search(source_text):
        return translation
    last = texts[-1]
    return (*translation[:last], _FULL_STOP.sub("", str(translation[last])), *translation[last + 1 :])


@dataclass(frozen=True)
class SegmentTranslator:
    texts: TextTranslator  # which holds the engine and the model's facts
    texts_per_step: int  # of the progress bar
    glossary: Glossary | None
    suspects: SuspectList

    def translate(self, segments: Iterable[Segment], progress: tqdm) -> Iterator[Pieces]:
        """Yield the translation of each segment, in order."""
        for_model, for_list = tee(segments)
        results = by_length(self._translate, for_model, _size, self.texts_per_step, progress)
        for segment, (pieces, doubts) in zip(for_list, results, strict=True):
            self.suspects.add(segment.location, doubts, _as_text(segment.pieces), _as_text(pieces))
            yield pieces

    def finish(self) -> None:
        """Report on all that has been translated."""
        if self.glossary and not self.glossary.is_used:
            logger.warning("No term of the glossary is in the input. Its first column must have the source's language.")
        self.suspects.finish()

    def _translate(self, segments: Sequence[Segment]) -> Iterator[tuple[Pieces, list[str]]]:
        sources = [self.texts.protect(to_parts(segment.pieces)) for segment in segments]
        translator = replace(self.texts, generate=self._generate)
        translations = translator.translate(sources)
        if glossary := self.glossary:
            # A model that chooses a term's translation by itself also fits the rest of the sentence to it.
            rows = [
                row for row, source in enumerate(sources) if not glossary.is_followed(source, translations[row].parts)
            ]
            for row in rows:
                sources[row] = glossary.with_terms_fixed(sources[row])
            for row, translation in zip(rows, translator.translate([sources[row] for row in rows]), strict=True):
                translations[row] = translation
        for source, translation in zip(sources, translations, strict=True):
            yield to_pieces(translation.parts), find_doubts(source, translation, self.texts.facts)

    def _generate(self, texts: list[str]) -> list[Output]:
        script = self.texts.facts.source_script
        return self.texts.generate([in_script(text, script) for text in texts] if script else texts)


def _as_text(pieces: Pieces) -> str:
    return "".join(piece if isinstance(piece, str) else piece.text for piece in pieces)


def _size(segment: Segment) -> int:
    return sum(text_size(piece) for piece in segment.pieces if isinstance(piece, str))
