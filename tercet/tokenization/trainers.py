"""Trains a tokenizer on the user's text. The same text always gives the same vocabulary."""

import json
import math
from collections import Counter
from collections.abc import Sequence

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import TokenizersBackend

from ..errors import TercetError, check_choice
from .boundaries import bounded_pieces, has_han
from .tokenizer_classes import TercetTokenizer, TercetWordPieceTokenizer
from .tokenizer_types import TOKENIZER_TYPES

LARGEST_VOCABULARY = 32_000  # by default

_SPECIALS = {"pad_token": "<pad>", "unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
_BERT_SPECIALS = {
    "pad_token": "[PAD]",
    "unk_token": "[UNK]",
    "cls_token": "[CLS]",
    "sep_token": "[SEP]",
    "mask_token": "[MASK]",
}
_BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
# Pieces never cross these runs: letters, digits, other signs, white space. Nothing is dropped, and a space stays a
# space, at the head of its word. The runs are bounded, or one long unspaced line would exhaust the trainer's memory.
_RUNS = r" ?[\p{L}\p{M}]{1,32}| ?\p{N}{1,3}| ?[^\s\p{L}\p{M}\p{N}]{1,8}| {1,16}(?!\S)|\s"


def train_tokenizer(
    texts: Sequence[str], kind: str, vocab_size: int | None = None, lowercase: bool = False
) -> TokenizersBackend:
    """`vocab_size` is an upper bound. Where the characters alone exceed it, the rarest are left out."""
    check_choice("tokenizer_type", kind, TOKENIZER_TYPES)
    pieces, vocab_size = _pieces(texts), vocab_size or default_vocab_size(texts, kind)
    if kind == "wordpiece":
        return as_transformers(_wordpiece(pieces, vocab_size, lowercase), kind)
    return as_transformers(_lossless(pieces, kind, vocab_size, lowercase), kind)


def as_transformers(tokenizer: Tokenizer, kind: str) -> TokenizersBackend:
    if kind == "wordpiece":
        return TercetWordPieceTokenizer(tokenizer_object=tokenizer, **_BERT_SPECIALS)
    return TercetTokenizer(tokenizer_object=tokenizer, **_SPECIALS)


def default_vocab_size(texts: Sequence[str], kind: str, share: float = 1.0) -> int:
    """The characters, and longer pieces that grow with the root of the corpus, as its words do (Heaps' law).

    `texts` are that `share` of the corpus.
    """
    counts: Counter[str] = Counter()
    for text in texts:
        counts.update(text)
    alphabet, spelled = len(counts), counts.total() / share
    if kind == "wordpiece":  # a Chinese character is a whole word; every other needs its `##` form too
        letters = {char: count for char, count in counts.items() if not has_han(char)}
        alphabet, spelled = alphabet + len(letters), spelled * sum(letters.values()) / max(1, counts.total())
    return min(LARGEST_VOCABULARY, len(_SPECIALS) + len(_BYTES) + alphabet + round(2.5 * math.sqrt(spelled)))


def _pieces(texts: Sequence[str]) -> list[str]:
    return [piece for text in texts for piece in bounded_pieces(text, 4096)]


def _budget(counts: Counter[str], reserved: int, vocab_size: int) -> tuple[list[str], int]:
    """The single characters to keep, and the room for all pieces but the reserved ones."""
    if not counts:
        raise TercetError("There is no text to train a tokenizer on.")
    room = vocab_size - reserved
    if room < 1:
        raise TercetError(f"vocab_size {vocab_size} is too small: this tokenizer reserves {reserved} entries.")
    return sorted(sorted(counts, key=lambda piece: (-counts[piece], piece))[:room]), room


def _numbered(pieces: Sequence[str]) -> dict[str, int]:
    return {piece: index for index, piece in enumerate(pieces)}


def _lossless(texts: list[str], kind: str, vocab_size: int, lowercase: bool) -> Tokenizer:
    tokenizer = Tokenizer(models.Unigram() if kind == "unigram" else models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(_RUNS), "isolated")
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    if lowercase:
        tokenizer.normalizer = normalizers.Lowercase()
    counts: Counter[str] = Counter()
    for text in texts:
        counts.update(text.lower() if lowercase else text)
    reserved = [*_SPECIALS.values(), *_BYTES]
    alphabet, room = _budget(counts, len(reserved), vocab_size)

    if kind == "unigram":
        scores = _unigram_scores(tokenizer, texts, alphabet, room)
        tokenizer.model = models.Unigram([(piece, 0.0) for piece in reserved] + scores, unk_id=1, byte_fallback=True)
    else:
        pieces, merges = alphabet, []
        if kind == "bpe":
            # With the alphabet given, the trainer has no tie between rare characters to break at random.
            trainer = trainers.BpeTrainer(
                vocab_size=room,
                min_frequency=2,
                initial_alphabet=alphabet,
                limit_alphabet=len(alphabet),
                show_progress=False,
            )
            tokenizer.train_from_iterator(texts, trainer)
            model = json.loads(tokenizer.to_str())["model"]
            pieces, merges = sorted(model["vocab"], key=model["vocab"].get), [tuple(pair) for pair in model["merges"]]
        tokenizer.model = models.BPE(_numbered(reserved + pieces), merges, unk_token="<unk>", byte_fallback=True)
    tokenizer.add_special_tokens([AddedToken(token, normalized=False) for token in _SPECIALS.values()])
    return tokenizer


def _unigram_scores(tokenizer: Tokenizer, texts: list[str], alphabet: list[str], room: int) -> list[tuple[str, float]]:
    """The trainer adds up in the order of a hash table, so its scores differ in their last digits from run to run,
    and it ranks the characters that it has no score for in that order too. Both are evened out here."""
    scores = dict.fromkeys(alphabet, -math.log(len(alphabet)))
    if room > len(alphabet):
        tokenizer.train_from_iterator(texts, trainers.UnigramTrainer(vocab_size=room, show_progress=False))
        learnt = {piece: round(score, 3) for piece, score in json.loads(tokenizer.to_str())["model"]["vocab"]}
        scores = {piece: score for piece, score in learnt.items() if len(piece) > 1}
        floor = min(learnt.values())
        unscored = floor + 1e-4 * len(alphabet) + 1e-3  # it places them 1e-4 apart, from the lowest score up
        scores |= {char: learnt[char] if learnt.get(char, floor) > unscored else floor for char in alphabet}
    return sorted(scores.items(), key=lambda item: (-item[1], item[0]))


def _wordpiece(texts: list[str], vocab_size: int, lowercase: bool) -> Tokenizer:
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase, strip_accents=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece(cleanup=False)
    words: Counter[str] = Counter()
    for text in texts:
        words.update(
            word for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(tokenizer.normalizer.normalize_str(text))
        )
    counts: Counter[str] = Counter()
    for word, count in words.items():
        for piece in (*word, *("##" + char for char in word[1:])):
            counts[piece] += count
    alphabet, room = _budget(counts, len(_BERT_SPECIALS), vocab_size)

    pieces = alphabet
    if room > len(alphabet):
        # Left to itself the trainer numbers the `##c` pieces in the order of a hash table, and breaks ties by number.
        trainer = trainers.WordPieceTrainer(
            vocab_size=room, special_tokens=alphabet, min_frequency=2, show_progress=False
        )
        scratch = Tokenizer.from_str(tokenizer.to_str())
        scratch.train_from_iterator(texts, trainer)
        vocab = scratch.get_vocab(with_added_tokens=False)
        pieces = sorted(vocab, key=vocab.__getitem__)
    tokenizer.model = models.WordPiece(_numbered([*_BERT_SPECIALS.values(), *pieces]), unk_token="[UNK]")
    tokenizer.add_special_tokens(list(_BERT_SPECIALS.values()))
    return tokenizer
