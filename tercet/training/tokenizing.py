"""The tokenizer of a run: a pretrained one, or a new one from the corpus."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerBase

from ..hub.download import load_tokenizer
from ..tokenization.special_tokens import set_special_tokens
from ..tokenization.trainers import as_transformers, default_vocab_size, train_tokenizer
from ..tokenization.unknown_tokens import add_tokens, find_unknowns
from ..utils.cache import cached_entry
from ..utils.logging import logger
from .options import TrainingOptions
from .parallel.launch import decided_by_the_first

_SAMPLE_TEXTS = 20_000


def make_tokenizer(
    options: TrainingOptions, family: str, texts: Sequence[str], share: float, key: Any
) -> PreTrainedTokenizerBase:
    """`texts` are that `share` of the corpus. With its `key`, a new tokenizer is kept in the cache."""
    if name := options.tokenizer_name or options.model_name_or_path:
        tokenizer = load_tokenizer(name, options.lowercase)
    else:
        options.fill(tokenizer_type="wordpiece" if family == "bert" else "bpe")
        tokenizer = _new_tokenizer(options, texts, share, key)
    if not options.model_name_or_path:
        set_special_tokens(tokenizer, family)
    elif tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token

    sample = texts[:: 1 + len(texts) // _SAMPLE_TEXTS]
    if words := options.add_tokens:
        recurring = [word for word, count in find_unknowns(tokenizer, sample).causes.most_common() if count > 1]
        added = add_tokens(tokenizer, [new for word in words for new in (recurring if word == "auto" else [word])])
        logger.info(f"Added {added:,} tokens to the vocabulary.")
    may_lack_words = name or options.tokenizer_type == "wordpiece"  # our other kinds fall back on bytes
    if may_lack_words and (unknowns := find_unknowns(tokenizer, sample)).causes:
        commonest = ", ".join(f"{word[:30]} ({count})" for word, count in unknowns.causes.most_common(10))
        logger.info(
            f"{unknowns.share:.2%} of the tokens become {tokenizer.unk_token}, most often: {commonest}.\n"
            "To keep them, pass --add_tokens auto or --add_tokens WORD,WORD; or --lowercase, if capitals are the cause."
        )
    return tokenizer


def _new_tokenizer(options: TrainingOptions, texts: Sequence[str], share: float, key: Any) -> PreTrainedTokenizerBase:
    kind = options.tokenizer_type or ""
    options.vocab_size = options.vocab_size or default_vocab_size(texts, kind, share)
    settings = kind, options.vocab_size, options.lowercase

    def trained() -> str:
        return train_tokenizer(texts, *settings).backend_tokenizer.to_str()

    def save(folder: Path) -> None:
        (folder / "tokenizer.json").write_text(trained(), "utf-8")

    def from_cache() -> str:
        entry = cached_entry("tokenizer", (key, settings), f"{kind}, up to {options.vocab_size:,} tokens", save)
        return (entry / "tokenizer.json").read_text("utf-8")

    return as_transformers(Tokenizer.from_str(decided_by_the_first(trained if key is None else from_cache)), kind)


def tokenizer_fields(tokenizer: PreTrainedTokenizerBase, family: str) -> dict[str, Any]:
    return {
        "vocab_size": len(tokenizer),
        "pad_token_id": tokenizer.pad_token_id,
        # GPT, like GPT-2, opens a text with the token that ended the one before.
        "bos_token_id": tokenizer.eos_token_id if family == "gpt" else tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        **({"decoder_start_token_id": tokenizer.bos_token_id} if family == "seq2seq" else {}),
    }
