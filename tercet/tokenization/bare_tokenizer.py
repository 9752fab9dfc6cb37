"""Runs a saved tokenizer with the `tokenizers` library alone, for an engine that starts without transformers."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from tokenizers import Encoding, Tokenizer

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_BACKEND, _SETTINGS = "tokenizer.json", "tokenizer_settings.json"
_SAVED = ("all_special_ids", "truncation_side", *(f"{role}_token_id" for role in ("pad", "unk", "cls", "sep", "eos")))
_OPTIONAL_FIELDS = {
    "token_type_ids": "type_ids",
    "special_tokens_mask": "special_tokens_mask",
    "offset_mapping": "offsets",
}
_FLAGS = {"offset_mapping": "return_offsets_mapping"}  # any other field is asked for by `return_` and its name


def save_if_bare(tokenizer: "PreTrainedTokenizerBase", folder: Path, decodes: bool) -> None:
    """Save the tokenizer, unless its class adds something to encoding or, if that is needed, to decoding."""
    from transformers import TokenizersBackend

    methods = ("__call__", "_encode_plus", *(("decode", "_decode") if decodes else ()))
    is_inherited = all(getattr(type(tokenizer), name) is getattr(TokenizersBackend, name) for name in methods)
    if is_inherited and not (decodes and tokenizer.clean_up_tokenization_spaces):
        tokenizer.backend_tokenizer.save(str(folder / _BACKEND))
        (folder / _SETTINGS).write_text(json.dumps({name: getattr(tokenizer, name) for name in _SAVED}))


class _Encoded(dict[str, Any]):
    first: Encoding

    def word_ids(self) -> list[int | None]:
        return self.first.word_ids


class BareTokenizer:
    """Answers the calls that tercet's commands make, as transformers' tokenizer would. It never pads."""

    is_fast = True
    truncation_side: str

    def __init__(self, folder: Path) -> None:
        self.backend_tokenizer = Tokenizer.from_file(str(folder / _BACKEND))
        self.backend_tokenizer.no_padding()
        self.decode = self.backend_tokenizer.decode
        self.get_vocab = self.backend_tokenizer.get_vocab
        vars(self).update(json.loads((folder / _SETTINGS).read_bytes()))

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        """Open what `save_if_bare` has written. Returns None if it wrote nothing."""
        return cls(folder) if (folder / _BACKEND).exists() else None

    def __call__(
        self,
        text: str | list[str],
        text_pair: str | None = None,
        add_special_tokens: bool = True,
        split_special_tokens: bool = False,
        max_length: int | None = None,
        **options: Any,
    ) -> _Encoded:
        backend = self.backend_tokenizer
        backend.encode_special_tokens = split_special_tokens
        if max_length:
            backend.enable_truncation(max_length, direction=self.truncation_side)
        else:
            backend.no_truncation()
        texts = [text] if isinstance(text, str) else text
        encodings = [backend.encode(one, text_pair or None, add_special_tokens=add_special_tokens) for one in texts]
        wanted = {key: name for key, name in _OPTIONAL_FIELDS.items() if options.get(_FLAGS.get(key, f"return_{key}"))}
        encoded = _Encoded()
        encoded.first = encodings[0]
        for key, name in ({"input_ids": "ids"} | wanted).items():
            values = [getattr(one, name) for one in encodings]
            encoded[key] = values[0] if isinstance(text, str) else values
        return encoded
