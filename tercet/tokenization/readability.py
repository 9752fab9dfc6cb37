"""Decides which texts a vocabulary cannot read. To a model they all look alike, so they must get no result."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Self, TypeVar
from unicodedata import normalize

from ..errors import TercetError
from ..utils.iteration import chunks
from .boundaries import has_han, is_chinese, text_size
from .long_texts import both_ends
from .templates import AS_TEXT

if TYPE_CHECKING:  # CTranslate2 translates without loading transformers
    from transformers import PreTrainedTokenizerBase

Result = TypeVar("Result")

UNREADABLE = "texts that the model's vocabulary cannot read"  # the cause under which they are counted
_TEXTS_AT_ONCE = 256
_RARE_LETTER = "\U00010400"  # of the Deseret alphabet
_MAX_WAITING_RESULTS = 100_000

# English BERT knows 488 Chinese characters, which are 1.6% of its tokens. A multilingual vocabulary has thousands.
# One that was trained on a few Chinese sentences has only hundreds, but they are a large share of its tokens.
_FEW_CHINESE_TOKENS = 1000
_SMALL_CHINESE_SHARE = 0.05

_READS_ANY_LANGUAGE = {
    "bert": "FacebookAI/xlm-roberta-base",
    "embedder": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "seq2seq": "google/mt5-small",
    "gpt": "Qwen/Qwen2.5-0.5B-Instruct",
}
_READS_CHINESE = _READS_ANY_LANGUAGE | {"bert": "google-bert/bert-base-chinese"}


def unknown_pieces(tokenizer: "PreTrainedTokenizerBase", texts: Sequence[str]) -> Iterator[tuple[list[str], int]]:
    """Yield, for each text, the pieces that become `[UNK]` and the number of all its tokens. Needs a fast tokenizer.

    Of a very long text, only both ends are read.
    """
    unknown = tokenizer.unk_token_id
    for chunk in chunks(map(both_ends, texts), _TEXTS_AT_ONCE):
        tokenizer("", **AS_TEXT)  # configures the backend
        encodings = tokenizer.backend_tokenizer.encode_batch(chunk, add_special_tokens=False)
        for text, encoding in zip(chunk, encodings, strict=True):
            tokens = zip(encoding.ids, encoding.offsets, strict=True) if unknown in encoding.ids else ()
            yield [text[start:end] for token, (start, end) in tokens if token == unknown], len(encoding)


@dataclass
class Readability:
    """Judges the rows of one input, and counts them. A text is unreadable if most of its letters are unknown.

    Emoji, digits and punctuation count only in a text without letters. A Chinese character counts as three letters.
    """

    tokenizer: "PreTrainedTokenizerBase"
    kind: str  # of the model: its family, or "embedder"
    lowercase: bool = False  # whether the model lower-cases a text before its tokenizer gets it

    rows: int = 0
    unreadable: int = 0
    example: str = ""  # the first unreadable text

    @classmethod
    def of_model(cls, tokenizer: "PreTrainedTokenizerBase", config: Any) -> Self:
        if getattr(config, "sentence_pooling", None):
            return cls(tokenizer, "embedder", config.sentence_lowercase)
        return cls(tokenizer, config.family)

    def judge(self, rows: Sequence[Sequence[str]]) -> list[bool]:
        """Return, for each row, whether all its texts can be read. A row without text is readable, and not counted."""
        rows = [list(map(both_ends, row)) for row in rows]
        texts = [text for text in dict.fromkeys(chain.from_iterable(rows)) if not self._is_known_chinese(text)]
        given = [text.lower() for text in texts] if self.lowercase else texts
        lost = self._lost_parts(given)
        unreadable = {text for text, part in zip(texts, lost, strict=True) if self._is_most_of(text, part)}
        verdicts = [unreadable.isdisjoint(row) for row in rows]
        self.rows += sum(any(map(str.strip, row)) for row in rows)
        self.unreadable += verdicts.count(False)
        self.example = self.example or next((text for text in texts if text in unreadable), "")
        return verdicts

    @property
    def fails_on_most(self) -> bool:
        return 2 * self.unreadable > self.rows

    def require_most(self, other_cure: str = "") -> None:
        """Stop if most rows so far are unreadable, and name a model that reads them."""
        if not self.fails_on_most:
            return
        amount = f"{self.unreadable:,} of the {self.rows:,} inputs, such as" if self.rows > 1 else "the text"
        message = f"The model's vocabulary cannot read {amount} {self.example[:40]!r}."
        if _letters(self.example):
            reader = (_READS_CHINESE if is_chinese([self.example]) else _READS_ANY_LANGUAGE)[self.kind]
            message += f" Use a model for that language, such as {reader}, or one that was trained from it."
        raise TercetError(f"{message} {other_cure}".strip())

    def all_or_none(self, results: Iterable[Result]) -> Iterator[Result]:
        """Yield all results of a stream, or none. If most rows are unreadable, end with an error in either case.

        The rows are judged as `results` is read. Only its end shows whether most of them are unreadable, so the first
        results wait as long as it looks that way.
        """
        waiting = []
        rest = iter(results)
        for result in rest:
            waiting.append(result)
            if not self.fails_on_most or len(waiting) > _MAX_WAITING_RESULTS:
                yield from waiting
                yield from rest
        self.require_most()

    def _is_known_chinese(self, text: str) -> bool:
        """Return whether known Chinese characters make up so much of a text that it need not be tokenized."""
        if text.isascii() or not has_han(text) or not self._single_chinese:
            return False
        return 2 * sum(map(self._single_chinese.__contains__, text)) > len(text)

    def _lost_parts(self, texts: Sequence[str]) -> list[str]:
        """Return the characters of each text that become the unknown token."""
        if self.tokenizer.is_fast:
            return ["".join(pieces) for pieces, _ in unknown_pieces(self.tokenizer, texts)]
        # Marian's tokenizer gives no offsets. Like any SentencePiece tokenizer, it loses only the characters it lacks.
        return ["".join(char for char in normalize("NFKC", text) if char not in self._alphabet) for text in texts]

    def _is_most_of(self, text: str, lost: str) -> bool:
        if not lost.strip():
            return False
        if not (letters := _letters(text)):
            return 2 * len("".join(lost.split())) > len("".join(text.split()))
        lost = _letters(lost)
        if has_han(lost) and self._has_stray_chinese:  # the characters that it knows carry no meaning by themselves
            lost = "".join([*filter(has_han, letters), *(char for char in lost if not has_han(char))])
        return 2 * text_size(lost) > text_size(letters)

    @cached_property
    def _alphabet(self) -> set[str]:
        return set(" ".join(self.tokenizer.get_vocab()))

    @cached_property
    def _single_chinese(self) -> set[str]:
        """The common Chinese characters that are tokens, if the tokenizer keeps them even beside an unknown letter."""
        if not self.tokenizer.is_fast or self._has_stray_chinese:
            return set()
        known = {token for token in self.tokenizer.get_vocab() if len(token) == 1 and "\u4e00" <= token <= "\u9fff"}
        sample = min(known, default="")
        return set() if sample in self._lost_parts([f"{_RARE_LETTER}{sample}{_RARE_LETTER}"])[0] else known

    @cached_property
    def _has_stray_chinese(self) -> bool:
        """Whether the vocabulary was made for another language, and has its Chinese characters only by chance."""
        chinese = sum(map(has_han, self._alphabet))
        return chinese < min(_FEW_CHINESE_TOKENS, _SMALL_CHINESE_SHARE * len(self.tokenizer.get_vocab()))


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text))
