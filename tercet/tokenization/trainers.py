"""Trains a tokenizer on the user's text. The same text always gives the same vocabulary."""

import json
import math
import sys
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import TokenizersBackend

from ..errors import TercetError, check_choice
from ..utils.iteration import chunks
from . import TOKENIZER_TYPES
from .boundaries import bounded_pieces, has_han
from .tokenizer_classes import TercetTokenizer, TercetWordPieceTokenizer, wordpiece_decoder

LARGEST_VOCABULARY = 32_000  # the limit of the default size; a user may ask for more

_SPECIALS = {"pad_token": "<pad>", "unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
_BERT_SPECIALS = {
    "pad_token": "[PAD]",
    "unk_token": "[UNK]",
    "cls_token": "[CLS]",
    "sep_token": "[SEP]",
    "mask_token": "[MASK]",
}
_BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
# A token never crosses the edge of a run of letters, digits, other signs or white space. No character is dropped, and a
# space stays at the start of the next word. Each run has a maximum length, because one long line without spaces
# would exhaust the trainer's memory.
_PRE_TOKEN_PATTERN = r" ?[\p{L}\p{M}]{1,32}| ?\p{N}{1,3}| ?[^\s\p{L}\p{M}\p{N}]{1,8}| {1,16}(?!\S)|\s"
# The same runs at any length, with all the spaces before them. No token that the pattern above allows crosses an edge.
_WHOLE_RUN_PATTERN = r" *[\p{L}\p{M}]+| *\p{N}+| *[^\s\p{L}\p{M}\p{N}]+| +|\s"


def train_tokenizer(
    texts: Sequence[str], kind: str, vocab_size: int | None = None, lowercase: bool = False
) -> TokenizersBackend:
    """Train a tokenizer of at most `vocab_size` tokens. If not all characters fit, the rarest are left out."""
    check_choice("tokenizer_type", kind, TOKENIZER_TYPES)
    pieces = [piece for text in texts for piece in bounded_pieces(text, 4096)]
    vocab_size = vocab_size or default_vocab_size(texts, kind)
    if kind == "wordpiece":
        return as_transformers(_train_wordpiece(pieces, vocab_size, lowercase), kind)
    return as_transformers(_train_lossless(pieces, kind, vocab_size, lowercase), kind)


def as_transformers(tokenizer: Tokenizer, kind: str) -> TokenizersBackend:
    """Wrap a trained tokenizer in its transformers class."""
    if kind == "wordpiece":
        return TercetWordPieceTokenizer(tokenizer_object=tokenizer, **_BERT_SPECIALS)
    return TercetTokenizer(tokenizer_object=tokenizer, **_SPECIALS)


def remove_run_limits(tokenizer: TokenizersBackend) -> None:
    """Let a newly trained BPE tokenizer merge within a run of any length, such as a long number.

    The merges alone then decide the tokens, as they do in llama.cpp, which cannot be told where to split a text.
    """
    backend = tokenizer.backend_tokenizer
    if isinstance(backend.model, models.BPE):
        backend.pre_tokenizer = pre_tokenizers.Split(Regex(_WHOLE_RUN_PATTERN), "isolated")


def default_vocab_size(texts: Sequence[str], kind: str, share: float = 1.0) -> int:
    """Choose a vocabulary size: all characters, plus longer tokens in proportion to the root of the corpus size.

    The number of distinct words grows in the same way (Heaps' law). `texts` are the fraction `share` of the corpus.
    """
    counts = _count_characters(texts)
    alphabet = len(counts)
    characters = counts.total() / share
    if kind == "wordpiece":  # a Chinese character is a whole word; any other character also needs a `##` form
        letters = {char: count for char, count in counts.items() if not has_han(char)}
        alphabet += len(letters)
        characters = characters * sum(letters.values()) / max(1, counts.total())
    return min(LARGEST_VOCABULARY, len(_SPECIALS) + len(_BYTES) + alphabet + round(2.5 * math.sqrt(characters)))


def _count_characters(texts: Iterable[str]) -> Counter[str]:
    counts = np.zeros(sys.maxunicode + 1, np.int64)
    for chunk in chunks(texts, 4096):
        found = np.bincount(np.frombuffer("".join(chunk).encode("utf-32-le", "surrogatepass"), np.int32))
        counts[: len(found)] += found
    return Counter({chr(code): int(counts[code]) for code in np.flatnonzero(counts)})


def _choose_alphabet(counts: Counter[str], reserved: int, vocab_size: int) -> tuple[list[str], int]:
    """Return the most frequent characters that fit, and how many tokens fit beside the reserved ones."""
    if not counts:
        raise TercetError("There is no text to train a tokenizer on.")
    capacity = vocab_size - reserved
    if capacity < 1:
        raise TercetError(f"vocab_size {vocab_size} is too small: this tokenizer reserves {reserved} entries.")
    return sorted(sorted(counts, key=lambda piece: (-counts[piece], piece))[:capacity]), capacity


def _vocabulary(pieces: Sequence[str]) -> dict[str, int]:
    return {piece: index for index, piece in enumerate(pieces)}


def _train_lossless(texts: list[str], kind: str, vocab_size: int, lowercase: bool) -> Tokenizer:
    """Train a BPE, Unigram or character tokenizer that encodes unknown characters as bytes."""
    tokenizer = Tokenizer(models.Unigram() if kind == "unigram" else models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(_PRE_TOKEN_PATTERN), "isolated")
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    if lowercase:
        tokenizer.normalizer = normalizers.Lowercase()
    counts = _count_characters(map(str.lower, texts) if lowercase else texts)
    reserved = [*_SPECIALS.values(), *_BYTES]
    alphabet, capacity = _choose_alphabet(counts, len(reserved), vocab_size)

    if kind == "unigram":
        scores = _unigram_scores(tokenizer, texts, alphabet, capacity)
        tokenizer.model = models.Unigram([(piece, 0.0) for piece in reserved] + scores, unk_id=1, byte_fallback=True)
    else:
        pieces = alphabet
        merges = []
        if kind == "bpe":
            # Pass the alphabet, or the trainer would choose at random among equally rare characters.
            trainer = trainers.BpeTrainer(
                vocab_size=capacity,
                min_frequency=2,
                initial_alphabet=alphabet,
                limit_alphabet=len(alphabet),
                show_progress=False,
            )
            tokenizer.train_from_iterator(texts, trainer)
            model = json.loads(tokenizer.to_str())["model"]
            pieces = sorted(model["vocab"], key=model["vocab"].get)
            merges = [tuple(pair) for pair in model["merges"]]
        tokenizer.model = models.BPE(_vocabulary(reserved + pieces), merges, unk_token="<unk>", byte_fallback=True)
    tokenizer.add_special_tokens([AddedToken(token, normalized=False) for token in _SPECIALS.values()])
    return tokenizer


def _unigram_scores(
    tokenizer: Tokenizer, texts: list[str], alphabet: list[str], capacity: int
) -> list[tuple[str, float]]:
    """Train the Unigram model, and return its (token, score) pairs in a form that is the same in every run.

    The trainer sums in the order of a hash table, so the last digits of its scores vary: they are rounded here.
    It also ranks the characters that have no score in that order: they all get the lowest score here.
    """
    scores = dict.fromkeys(alphabet, -math.log(len(alphabet)))
    if capacity > len(alphabet):
        tokenizer.train_from_iterator(texts, trainers.UnigramTrainer(vocab_size=capacity, show_progress=False))
        learned = {piece: round(score, 3) for piece, score in json.loads(tokenizer.to_str())["model"]["vocab"]}
        scores = {piece: score for piece, score in learned.items() if len(piece) > 1}
        floor = min(learned.values())
        highest_unscored = floor + 1e-4 * len(alphabet) + 1e-3  # the trainer spaces them 1e-4 apart, from `floor` up
        scores |= {char: learned[char] if learned.get(char, floor) > highest_unscored else floor for char in alphabet}
    return sorted(scores.items(), key=lambda item: (-item[1], item[0]))


def _train_wordpiece(texts: list[str], vocab_size: int, lowercase: bool) -> Tokenizer:
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase, strip_accents=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = wordpiece_decoder()
    words: Counter[str] = Counter()
    for text in texts:
        words.update(
            word for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(tokenizer.normalizer.normalize_str(text))
        )
    counts: Counter[str] = Counter()
    for word, count in words.items():
        for piece in (*word, *("##" + char for char in word[1:])):
            counts[piece] += count
    alphabet, capacity = _choose_alphabet(counts, len(_BERT_SPECIALS), vocab_size)

    pieces = alphabet
    if capacity > len(alphabet):
        # Passing the alphabet as special tokens fixes its ids. Otherwise the trainer numbers the `##c` pieces in the
        # order of a hash table, and breaks ties by those numbers.
        trainer = trainers.WordPieceTrainer(
            vocab_size=capacity, special_tokens=alphabet, min_frequency=2, show_progress=False
        )
        scratch = Tokenizer.from_str(tokenizer.to_str())
        scratch.train_from_iterator(texts, trainer)
        vocab = scratch.get_vocab(with_added_tokens=False)
        pieces = sorted(vocab, key=vocab.__getitem__)
    tokenizer.model = models.WordPiece(_vocabulary([*_BERT_SPECIALS.values(), *pieces]), unk_token="[UNK]")
    tokenizer.add_special_tokens(list(_BERT_SPECIALS.values()))
    return tokenizer
