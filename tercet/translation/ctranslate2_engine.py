"""Translates with CTranslate2. A model is converted when it is first used, and kept in the cache.

A folder's conversion is found by the hashes of its files. So a later start needs neither torch nor transformers.
"""

import hashlib
import json
import os
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ..errors import require_extra
from ..storage.cache import cached_entry, hash_code, hash_model_files
from ..tokenization.bare_tokenizer import BareTokenizer, save_if_bare
from ..utils.devices import requested_device, usable_cores
from ..utils.logging import logger
from .text.text_engine import TextEngine, TranslatorProfile

_RECORD = "model.json"  # in the cache, beside CTranslate2's files


def open_ctranslate2(model: Any, tokenizer: Any, quantization: str | None) -> "CTranslate2Engine":
    """Open the conversion of a folder, a Hub name or a loaded model. `tokenizer` is None for the model's own."""
    require_extra("ctranslate2", "ctranslate2")
    import ctranslate2

    is_folder = isinstance(model, str | os.PathLike) and Path(model).is_dir() and tokenizer is None
    loaded = None if is_folder else _Conversion(model, tokenizer)
    content = loaded.key() if loaded else hash_model_files(Path(model))

    def convert(folder: Path) -> None:
        (loaded or _Conversion(model, None)).write(folder, quantization)

    key = content, quantization, ctranslate2.__version__, hash_code()
    folder = cached_entry("ctranslate2", key, "a translator", convert)
    if loaded is not None:
        return CTranslate2Engine(folder, loaded.tokenizer, on_gpu=loaded.model.device.type == "cuda")
    on_gpu = requested_device() == "cuda" or (requested_device() == "auto" and ctranslate2.get_cuda_device_count() > 0)
    return CTranslate2Engine(folder, BareTokenizer.find(folder) or _Conversion(model, None).tokenizer, on_gpu)


class _Conversion:
    """Loads a translator with torch, and writes all that the engine needs of it."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        from ..architectures.loading import load
        from ..configuration.heads import SEQ2SEQ_LM
        from ..export.to_ctranslate2 import vocabulary

        self.model, self.tokenizer = load(model, SEQ2SEQ_LM, tokenizer)
        configs = {name: getattr(self.model, name).to_dict() for name in ("config", "generation_config")}
        self.record = json.dumps(configs | {"tokens": vocabulary(self.model, self.tokenizer)})

    def key(self) -> Any:
        import torch

        digest = hashlib.sha256()
        for weight in self.model.parameters():
            digest.update(weight.detach().cpu().contiguous().view(torch.uint8).numpy().data)
        return self.record, digest.hexdigest()

    def write(self, folder: Path, quantization: str | None) -> None:
        from ..export.to_ctranslate2 import write_ctranslate2

        logger.info(f"Converting the model for CTranslate2, once. It is kept in {folder.parent}")
        write_ctranslate2(self.model, self.tokenizer, folder, quantization)
        (folder / _RECORD).write_text(self.record)
        save_if_bare(self.tokenizer, folder, decodes=True)


class CTranslate2Engine(TextEngine):
    batches_at_once = 2048  # it decodes many batches side by side

    def __init__(self, folder: Path, tokenizer: Any, on_gpu: bool) -> None:
        record = json.loads((folder / _RECORD).read_bytes())
        self.config: dict[str, Any] = record["config"]
        self.settings = SimpleNamespace(**record["generation_config"])
        self.tokens: list[str] = record["tokens"]
        self.ids = {token: index for index, token in enumerate(self.tokens)}
        self.tokenizer = tokenizer
        self.translator = _open_translator(folder, self.tokens[0], on_gpu)

    @cached_property
    def profile(self) -> TranslatorProfile:
        return TranslatorProfile.from_config(
            self.config | {"min_length": self.settings.min_length}, lambda: self.tokens
        )

    @property
    def eos_token_id(self) -> int | list[int] | None:
        return self.settings.eos_token_id

    def generate_ids(
        self, sources: list[list[int]], batch_size: int, scored: bool, **options: Any
    ) -> tuple[list[list[int]], list[float | None]]:
        settings = self.settings
        start = [self.config["decoder_start_token_id"]]
        forced = [] if settings.forced_bos_token_id is None else [self.tokens[settings.forced_bos_token_id]]
        limit = options.get("max_new_tokens") or settings.max_new_tokens or (settings.max_length or 21) - 1
        penalty = 1.0 if settings.length_penalty is None else settings.length_penalty
        results = self.translator.translate_batch(
            [[self.tokens[index] for index in source] for source in sources],
            target_prefix=[forced] * len(sources) if forced else None,
            max_batch_size=batch_size,
            beam_size=options.get("num_beams") or settings.num_beams or 1,
            length_penalty=penalty,
            repetition_penalty=settings.repetition_penalty or 1.0,
            no_repeat_ngram_size=settings.no_repeat_ngram_size or 0,
            suppress_sequences=[[self.tokens[index] for index in word] for word in settings.bad_words_ids or ()],
            min_decoding_length=min(limit, max(0, (settings.min_length or 0) - 1)),
            max_decoding_length=min(limit, self.profile.max_length),
            max_input_length=0,  # by default it cuts a source at 1,024 tokens
            return_end_token=True,
            return_scores=scored,
        )
        outputs = [start + [self.ids[token] for token in result.hypotheses[0]] for result in results]
        # CTranslate2 gives log p / lengthᵅ.
        scores = [
            one.scores[0] * max(1, len(one.hypotheses[0])) ** (penalty - 1) if scored else None for one in results
        ]
        return outputs, scores


def _open_translator(folder: Path, any_token: str, on_gpu: bool) -> Any:
    import ctranslate2

    if on_gpu:
        try:
            translator = ctranslate2.Translator(str(folder), "cuda", intra_threads=1)
            translator.translate_batch([[any_token]], max_decoding_length=1)  # cuBLAS is loaded only now
        except (RuntimeError, ValueError) as error:
            logger.warning(f"CTranslate2 runs on the CPU. For the GPU, it needs CUDA 12's cuBLAS: {error}")
        else:
            return translator
    # On a CPU, whole batches side by side are faster than the threads of one small product.
    return ctranslate2.Translator(str(folder), "cpu", inter_threads=usable_cores(), intra_threads=1)
