"""Fits a pretrained vocabulary to the user's text.

Capitals, quotation marks and full-width forms that a WordPiece vocabulary lacks are replaced by forms that it has.
For any other text that becomes `[UNK]`, tokens can be added.
"""

import copy
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from tokenizers import AddedToken, Tokenizer, models, normalizers
from transformers import PreTrainedTokenizerBase, TokenizersBackend

from ..errors import TercetError
from .boundaries import has_han
from .readability import unknown_pieces
from .tokenizer_classes import TercetTokenizer, TercetWordPieceTokenizer, settings_of

FULL_WIDTH_OFFSET = 0xFEE0
# Each character has one character in its place, so that every token keeps a place of its own in the text.
_PLAIN_FORMS = {
    **dict(zip("“”‘’…—–―", "\"\"''.---", strict=True)),
    **{chr(code + FULL_WIDTH_OFFSET): chr(code) for code in range(ord("!"), ord("~") + 1)},
}


def bert_normalizer(tokenizer: PreTrainedTokenizerBase) -> normalizers.BertNormalizer | None:
    """Return the normalizer of a tokenizer of BERT's kind, without any replacements. For another kind, return None."""
    if not tokenizer.is_fast or not isinstance(tokenizer.backend_tokenizer.model, models.WordPiece):
        return None
    normalizer = tokenizer.backend_tokenizer.normalizer
    first = normalizer[0] if isinstance(normalizer, normalizers.Sequence) and len(normalizer) else normalizer
    return first if isinstance(first, normalizers.BertNormalizer) else None


def lacks_capitals(tokenizer: PreTrainedTokenizerBase) -> bool:
    """Return whether a BERT tokenizer keeps capital letters, although its vocabulary has only small ones."""
    normalizer = bert_normalizer(tokenizer)
    if normalizer is None or normalizer.lowercase:
        return False
    words = [piece for piece in tokenizer.get_vocab() if piece.removeprefix("##").isalnum()]  # not [CLS] or <S>
    return any(map(str.islower, words)) and all(word == word.lower() for word in words)


def with_normalization(tokenizer: PreTrainedTokenizerBase, lowercase: bool) -> PreTrainedTokenizerBase:
    """Return a tokenizer that replaces each character which the vocabulary lacks by a plain form which it has.

    With `lowercase`, the result also lower-cases its input. The ids stay the same, and `tokenizer` is not changed.
    """
    original = bert_normalizer(tokenizer)
    if original is None:
        if lowercase:
            raise TercetError("--lowercase can change BERT's tokenizers only, and this tokenizer is not one.")
        return tokenizer
    first = copy.deepcopy(original)
    if lowercase and not first.lowercase:
        first.strip_accents = bool(first.strip_accents)  # if this stayed None, lower-casing would also strip accents
        first.lowercase = True
    current: Any = tokenizer.backend_tokenizer.normalizer
    steps = [first] if isinstance(current, normalizers.BertNormalizer) else [first, *list(current)[1:]]
    replacements = _replacements(normalizers.Sequence(steps), tokenizer.get_vocab())
    if not replacements and first.lowercase == original.lowercase:
        return tokenizer
    return _with_steps(tokenizer, [*steps, *replacements])


def _replacements(normalizer: normalizers.Normalizer, vocabulary: Collection[str]) -> list[normalizers.Replace]:
    """Return a replacement for each unknown character that gets past `normalizer`, if its plain form is known."""
    return [
        normalizers.Replace(char, plain)
        for char, plain in _PLAIN_FORMS.items()
        if char not in vocabulary and plain in vocabulary and normalizer.normalize_str(char) == char
    ]


def _with_steps(tokenizer: PreTrainedTokenizerBase, steps: list[Any]) -> PreTrainedTokenizerBase:
    """Copy the tokenizer with a new normalizer."""
    backend = copy.deepcopy(tokenizer.backend_tokenizer)
    backend.normalizer = normalizers.Sequence(steps)
    first = steps[0]
    # A program that names the class `BertTokenizer` still gets these three settings.
    settings = {
        "do_lower_case": first.lowercase,
        "strip_accents": first.strip_accents,
        "tokenize_chinese_chars": first.handle_chinese_chars,
    }
    return with_backend(tokenizer, backend, **settings)


def with_backend(tokenizer: PreTrainedTokenizerBase, backend: Tokenizer, **settings: Any) -> PreTrainedTokenizerBase:
    """Copy the tokenizer with other rules, into a class that keeps them. `BertTokenizer` drops them on loading."""
    if dictionary := getattr(tokenizer, "dictionary", None):
        settings["user_dictionary"] = dictionary
    kind = type(tokenizer) if isinstance(tokenizer, TercetTokenizer | TercetWordPieceTokenizer) else TokenizersBackend
    return kind(
        tokenizer_object=backend,
        model_input_names=tokenizer.model_input_names,
        clean_up_tokenization_spaces=tokenizer.clean_up_tokenization_spaces,
        extra_special_tokens=list(tokenizer.extra_special_tokens),
        **settings,
        **settings_of(tokenizer),
    )


@dataclass
class Unknowns:
    share: float  # the fraction of all tokens that are `[UNK]`
    causes: Counter[str]  # how often each piece of text became `[UNK]`


def find_unknowns(tokenizer: PreTrainedTokenizerBase, texts: Sequence[str]) -> Unknowns:
    causes: Counter[str] = Counter()
    tokens = 0
    if not tokenizer.is_fast:  # only fast tokenizers give offsets
        return Unknowns(0.0, causes)
    for pieces, length in unknown_pieces(tokenizer, texts):
        causes.update(pieces)
        tokens += length
    return Unknowns(causes.total() / max(1, tokens), causes)


def add_tokens(tokenizer: PreTrainedTokenizerBase, words: Iterable[str]) -> int:
    """Add whole words to the vocabulary, and return how many were new. An added `CT` does not match inside `ACTOR`."""
    known = tokenizer.get_vocab()
    # BERT's normalizer puts spaces around Chinese characters, so `single_word` also matches inside Chinese text.
    pads_chinese = bert_normalizer(tokenizer) is not None
    return tokenizer.add_tokens(
        [
            AddedToken(
                word, single_word=pads_chinese and word.isalnum() and not has_han(word), normalized=not has_han(word)
            )
            for word in words
            if word not in known
        ]
    )
