"""Loads a translator with torch, and writes all that the CTranslate2 engine needs of it into the cache."""

import hashlib
import json
from pathlib import Path
from typing import Any

import torch
from transformers import TokenizersBackend

from ..architectures.loading import load
from ..configuration.heads import SEQ2SEQ_LM
from ..export.to_ctranslate2 import vocabulary, write_ctranslate2
from ..hub.download import ModelArgument, TokenizerArgument
from ..utils.logging import logger

_TOKENIZER_METHODS = ("__call__", "_encode_plus", "decode", "_decode")


class Conversion:
    def __init__(self, model: ModelArgument, tokenizer: TokenizerArgument) -> None:
        self.model, self.tokenizer = load(model, SEQ2SEQ_LM, tokenizer)

    def key(self) -> Any:
        digest = hashlib.sha256()
        for weight in self.model.parameters():
            digest.update(weight.detach().cpu().contiguous().view(torch.uint8).numpy().data)
        return self._record(), digest.hexdigest()

    def write(self, record: Path, bare_tokenizer: Path, quantization: str | None) -> None:
        """Write CTranslate2's files beside `record`, which gets the configs and the tokens."""
        folder = record.parent
        logger.info(f"Converting the model for CTranslate2, once. It is kept in {folder.parent}")
        write_ctranslate2(self.model, self.tokenizer, folder, quantization)
        record.write_text(self._record())
        if self._tokenizer_is_bare():
            self.tokenizer.backend_tokenizer.save(str(bare_tokenizer))

    def _record(self) -> str:
        model = self.model
        configs = {"config": model.config.to_dict(), "generation_config": model.generation_config.to_dict()}
        return json.dumps(configs | {"tokens": vocabulary(model, self.tokenizer)})

    def _tokenizer_is_bare(self) -> bool:
        """Return whether transformers adds nothing to what the `tokenizers` library does with a text."""
        own_class = type(self.tokenizer)
        is_inherited = all(getattr(own_class, name) is getattr(TokenizersBackend, name) for name in _TOKENIZER_METHODS)
        return is_inherited and not self.tokenizer.clean_up_tokenization_spaces
