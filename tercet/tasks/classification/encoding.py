"""Turns texts into a classifier's inputs: cut to its length, cropped for training, or covered by windows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...data.sources.source import DataCounts
from ...tokenization.boundaries import bounded_pieces
from ...tokenization.long_texts import LONG_TEXT, without_unread_middle
from ...tokenization.templates import AS_TEXT, overlapping_windows
from ...utils.iteration import chunks

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

    from ...configuration.base_config import TercetConfig

Features = dict[str, list[int]]

_TEXTS_AT_ONCE = 256


def encode_for_classifier(
    tokenizer: "PreTrainedTokenizerBase",
    config: "TercetConfig",
    inputs: Sequence[Sequence[str]],
    long_texts: str,
    crop_length: int | None = None,
) -> tuple[list[list[Features]], DataCounts]:
    """Tokenize inputs of one text or two. Each gives one window or, if it is long and `long_texts` says so, several.

    A crop keeps both ends of the part of a text that the model reads.
    """
    length = config.input_length
    crop_length = min(length, crop_length or length)
    cause = "--max_seq_length" if crop_length == length else "--crop_length, in training only"
    options = {"return_attention_mask": False, "return_token_type_ids": config.family == "bert", **AS_TEXT}
    in_windows = [len(texts) == 1 and long_texts == "windows" for texts in inputs]
    shortened = [[without_unread_middle(tokenizer, text, length) for text in texts] for texts in inputs]
    features = []
    counts = DataCounts()
    for row, encoded in enumerate(_tokenize(tokenizer, shortened, options)):
        texts = shortened[row]
        if in_windows[row] and len(texts[0]) < len(inputs[row][0]):
            encoded = _tokenize_in_pieces(tokenizer, inputs[row][0], options)
        if len(encoded["input_ids"]) > length and in_windows[row]:
            features.append(_windows(encoded, length))
            continue
        if len(encoded["input_ids"]) > crop_length:
            counts.cut[f"texts longer than {crop_length} tokens ({cause})"] += 1
            if len(texts) == 2:
                encoded = dict(tokenizer(*texts, truncation=True, max_length=crop_length, **options))
            elif long_texts == "head" and len(encoded["input_ids"]) > length:
                encoded = dict(tokenizer(*texts, truncation=True, max_length=length, **options))
            half = crop_length // 2
            encoded = {name: ids[:half] + ids[half - crop_length :] for name, ids in encoded.items()}
        features.append([encoded if encoded["input_ids"] else {"input_ids": [tokenizer.eos_token_id]}])
    return features, counts


def _tokenize(
    tokenizer: "PreTrainedTokenizerBase", inputs: Sequence[Sequence[str]], options: Mapping[str, Any]
) -> Iterator[Features]:
    """Yield the whole encoding of each input. The tokenizer gets many at once, which is much faster."""
    if not tokenizer.is_fast:
        yield from (dict(tokenizer(*texts, **options)) for texts in inputs)
        return
    for chunk in chunks(inputs, _TEXTS_AT_ONCE):
        tokenizer("", **options)  # configures the backend, which then saves the work of finding offsets
        for one in tokenizer.backend_tokenizer.encode_batch_fast(
            [own[0] if len(own) == 1 else tuple(own) for own in chunk]
        ):
            yield {"input_ids": one.ids} | (
                {"token_type_ids": one.type_ids} if options["return_token_type_ids"] else {}
            )


def _tokenize_in_pieces(tokenizer: "PreTrainedTokenizerBase", text: str, options: Mapping[str, Any]) -> Features:
    """Tokenize all of a very long text, with little memory."""
    first, *others = bounded_pieces(text, LONG_TEXT)
    encoded = dict(tokenizer(first, return_special_tokens_mask=True, **options))
    closing = sum(encoded.pop("special_tokens_mask")[-1:])  # as BERT's [SEP]
    for piece in others:
        for name, ids in tokenizer(piece, add_special_tokens=False, **options).items():
            end = len(encoded[name]) - closing
            encoded[name][end:end] = ids
    return encoded


def _windows(encoded: Features, length: int) -> list[Features]:
    """Cover a text with windows. Each keeps the first and the last token, which are an encoder's special tokens."""
    return [
        {name: [ids[0], *ids[1 + start : 1 + end], ids[-1]] for name, ids in encoded.items()}
        for start, end in overlapping_windows(len(encoded["input_ids"]) - 2, length - 2)
    ]
