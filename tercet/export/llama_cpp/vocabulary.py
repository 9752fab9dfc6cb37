"""Describes a BPE tokenizer in llama.cpp's terms, and rebuilds from that description what llama.cpp will do.

llama.cpp does not read `tokenizer.json`. It has two modes for BPE. In mode `gpt2` it merges bytes, after one of the
splitting rules that are built into it. In mode `llama`, SentencePiece's, it merges characters over the whole text,
and spells an unknown character in bytes.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from gguf import TokenType
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerBase

from ...errors import TercetError
from ...utils.logging import logger
from .architectures import Metadata

_KEY = "tokenizer.ggml"
_SPACE = "▁"  # how mode `llama` writes a space
_END_ROLES = ("eos", "eot", "eom")  # generation stops at the token of each role
_BYTE = re.compile(r"<0x[0-9A-F]{2}>")
_WORDS = (  # of Llama 3 and Qwen, which differ in how many digits stay together
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,%d}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_GPT2_WORDS = pre_tokenizers.ByteLevel(add_prefix_space=False)
_TO_BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
_SPLITTING_RULES = {
    "gpt-2": _GPT2_WORDS,
    "smollm": pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), _GPT2_WORDS]),
    "qwen2": pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(_WORDS % 1), "isolated"), _TO_BYTES]),
    "llama-bpe": pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(_WORDS % 3), "isolated"), _TO_BYTES]),
}
# Splitting rules differ in what they do with this text.
_PROBE = "I'LL say it's 1234567, x2 (camelCase)!\n\n    a\tb  \r\n中文，好。 cafe\u0301 नमस्ते 😀/\n --> end "


def vocabulary_metadata(tokenizer: PreTrainedTokenizerBase, size: int) -> Metadata:
    """Return the keys that describe the tokenizer, for a model with `size` embeddings. Refuses what llama.cpp lacks."""
    settings = _read_settings(tokenizer)
    pieces = {token_id: piece for piece, token_id in tokenizer.get_vocab().items()}
    if max(pieces) >= size:
        raise TercetError(f"The tokenizer has {max(pieces) + 1:,} tokens, but the model has only {size:,}.")
    types = dict.fromkeys(pieces, TokenType.NORMAL)
    for token in settings["added_tokens"]:  # llama.cpp matches these first, and prints no control token
        types[token["id"]] = TokenType.CONTROL if token["special"] else TokenType.USER_DEFINED
    if settings["model"]["byte_fallback"]:
        types |= {token_id: TokenType.BYTE for token_id, piece in pieces.items() if _BYTE.fullmatch(piece)}
        pieces, types, keys = _as_sentencepiece(tokenizer, settings, pieces, types, size)
    else:
        keys = _as_byte_level(tokenizer, settings)
    keys["tokens"] = [pieces.get(token_id, f"[UNUSED_{token_id}]") for token_id in range(size)]
    keys["token_type"] = [int(types.get(token_id, TokenType.UNUSED)) for token_id in range(size)]
    return {f"{_KEY}.{name}": value for name, value in keys.items()}


def _read_settings(tokenizer: PreTrainedTokenizerBase) -> dict[str, Any]:
    """Return the contents of `tokenizer.json`, if it describes a kind of tokenizer that llama.cpp has."""
    if not tokenizer.is_fast:
        raise TercetError(f"A GGUF file needs a tokenizer with a tokenizer.json, not a {type(tokenizer).__name__}.")
    backend = tokenizer.backend_tokenizer
    settings = json.loads(backend.to_str())
    if (kind := settings["model"]["type"]) != "BPE":
        raise TercetError(
            f"llama.cpp cannot tokenize as this {kind} tokenizer does. A GGUF file needs --tokenizer_type bpe or char."
        )
    text = "Cafe ＡＢ ﬁ ² 中文"  # composing accents, as Qwen's tokenizer does, changes hardly any text
    if backend.normalizer and backend.normalizer.normalize_str(text).replace(_SPACE, " ").strip() != text:
        raise TercetError(
            f"This tokenizer changes its input ({backend.normalizer}), which llama.cpp cannot do. "
            "A GGUF file needs a tokenizer without --lowercase or other normalization."
        )
    added = settings["added_tokens"]
    if strict := [token["content"] for token in added if token["lstrip"] or token["rstrip"] or token["single_word"]]:
        logger.warning(
            f"llama.cpp matches added tokens anywhere, and keeps the spaces around them. This affects {len(strict):,} "
            f"of the tokens, such as {strict[0]!r}."
        )
    return settings


def _as_byte_level(tokenizer: PreTrainedTokenizerBase, settings: dict[str, Any]) -> Metadata:
    ours = tokenizer.backend_tokenizer.pre_tokenizer
    for name, rule in _SPLITTING_RULES.items():
        if ours and ours.pre_tokenize_str(_PROBE) == rule.pre_tokenize_str(_PROBE):
            return {"model": "gpt2", "pre": name, "merges": [" ".join(pair) for pair in settings["model"]["merges"]]}
    raise TercetError(
        f"The tokenizer's pre-tokenizer, {ours}, is none of those that tercet can name to llama.cpp: "
        f"{', '.join(_SPLITTING_RULES)}."
    )


def _as_sentencepiece(
    tokenizer: PreTrainedTokenizerBase,
    settings: dict[str, Any],
    pieces: dict[int, str],
    types: dict[int, TokenType],
    size: int,
) -> tuple[dict[int, str], dict[int, TokenType], Metadata]:
    """Return the pieces and their types as mode `llama` needs them, and that mode's keys."""
    vocabulary = settings["model"]["vocab"]
    scores = [-1e9] * size  # llama.cpp makes the token with the highest score first
    for rank, pair in reversed(list(enumerate(settings["model"]["merges"]))):
        scores[vocabulary["".join(pair)]] = -float(rank)

    splitter = tokenizer.backend_tokenizer.pre_tokenizer
    if splitter and settings["model"]["merges"] and len(splitter.pre_tokenize_str("a" * 100)) > 1:
        logger.warning(
            "This tokenizer cuts long numbers, long words and runs of spaces before it merges, and llama.cpp does not. "
            "There, a prompt can get other token ids for the same text. The tokenizer of a new GPT has no such cuts."
        )
    marks_spaces = _SPACE in json.dumps([settings["normalizer"], settings["pre_tokenizer"]], ensure_ascii=False)
    # llama.cpp ends a piece at a NUL, and reads its own mark as a space.
    unusable = re.compile("\0" if marks_spaces else f"[\0{_SPACE}]")
    normal = {token_id: piece for token_id, piece in pieces.items() if types[token_id] == TokenType.NORMAL}
    lost = {token_id for token_id, piece in normal.items() if unusable.search(piece)}
    if lost:
        logger.warning(f"llama.cpp can neither read nor write the {len(lost):,} tokens that hold '{_SPACE}' or a NUL.")
    renamed = {token_id: piece.replace(" ", _SPACE) for token_id, piece in normal.items()}
    if not marks_spaces and " " not in vocabulary:  # llama.cpp would spell the three bytes of its mark
        renamed[vocabulary["<0x20>"]] = _SPACE
    pieces = {token_id: piece for token_id, piece in (pieces | renamed).items() if token_id not in lost}
    types = types | dict.fromkeys(renamed, TokenType.NORMAL) | dict.fromkeys(lost, TokenType.UNUSED)
    adds_space = tokenizer.tokenize("a")[0].startswith(_SPACE)
    return pieces, types, {"model": "llama", "pre": "default", "scores": scores, "add_space_prefix": adds_space}


def special_token_metadata(tokenizer: PreTrainedTokenizerBase, end_ids: Sequence[int], opening: str | None) -> Metadata:
    """Return the keys for the tokens that start and end a text. `opening` is how a chat's prompt begins, if any."""
    text_ids = tokenizer.encode("a", add_special_tokens=False)
    framed_ids = tokenizer.encode("a")
    if framed_ids not in (text_ids, [tokenizer.bos_token_id, *text_ids]):
        framed = " ".join(tokenizer.convert_ids_to_tokens(framed_ids))
        raise TercetError(f"This tokenizer frames a prompt as '{framed}'. llama.cpp can only add a start token.")
    # llama.cpp would also add the start token to a chat whose template has none.
    adds_start = framed_ids != text_ids and (opening is None or opening.startswith(tokenizer.bos_token))
    if unnamed := tokenizer.convert_ids_to_tokens(list(end_ids[len(_END_ROLES) :])):
        logger.warning(f"A GGUF file names at most {len(_END_ROLES)} end tokens. Pass these as stop words: {unnamed}.")
    ids = dict(zip(_END_ROLES, end_ids, strict=False))
    ids |= {"bos": tokenizer.bos_token_id, "unknown": tokenizer.unk_token_id, "padding": tokenizer.pad_token_id}
    keys = {f"{_KEY}.{role}_token_id": token_id for role, token_id in ids.items() if token_id is not None}
    return keys | {f"{_KEY}.add_bos_token": adds_start, f"{_KEY}.add_eos_token": False}


def reference_tokenizer(metadata: Metadata) -> Tokenizer:
    """Build a tokenizer that follows llama.cpp's rules for the keys of a GGUF file."""
    tokens = metadata[f"{_KEY}.tokens"]
    vocabulary = {piece: token_id for token_id, piece in enumerate(tokens)}
    if metadata[f"{_KEY}.model"] == "gpt2":
        rule = metadata[f"{_KEY}.pre"]
        merges = [tuple(merge.split(" ")) for merge in metadata[f"{_KEY}.merges"]]
        reference = Tokenizer(models.BPE(vocabulary, merges, ignore_merges=rule == "llama-bpe"))
        reference.pre_tokenizer = _SPLITTING_RULES[rule]
    else:  # any two neighbours are merged if they make a token
        scores = metadata[f"{_KEY}.scores"]
        ranked = sorted(tokens, key=lambda piece: -scores[vocabulary[piece]])
        pairs = ((piece[:cut], piece[cut:]) for piece in ranked for cut in range(1, len(piece)))
        merges = [(left, right) for left, right in pairs if left in vocabulary and right in vocabulary]
        reference = Tokenizer(models.BPE(vocabulary, merges, byte_fallback=True))
        prefix = [normalizers.Prepend(" ")] if metadata[f"{_KEY}.add_space_prefix"] else []
        reference.normalizer = normalizers.Sequence([*prefix, normalizers.Replace(" ", _SPACE)])
    typed = zip(tokens, metadata[f"{_KEY}.token_type"], strict=True)
    added = [piece for piece, kind in typed if kind in (TokenType.CONTROL, TokenType.USER_DEFINED)]
    reference.add_tokens([AddedToken(piece, normalized=False) for piece in added])
    return reference
