"""Translates with CTranslate2. A model is converted when it is first used, and kept in the cache."""

import hashlib
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..errors import require_extra
from ..export.to_ctranslate2 import vocabulary, write_ctranslate2
from ..pipelines.text_to_text import SummarizationPipeline, TextToTextPipeline, TranslationPipeline
from ..utils.cache import cached_entry
from ..utils.logging import logger


class _OnCTranslate2(TextToTextPipeline):
    """Divides, tokenizes and joins texts as the other pipelines do, and leaves the decoding to CTranslate2."""

    translator: Any
    tokens: list[str]

    def generate_ids(
        self, sources: list[list[int]], batch_size: int, scored: bool, **options: Any
    ) -> tuple[list[list[int]], list[float | None]]:
        settings = self.model.generation_config
        config = self.model.config
        start = [config.decoder_start_token_id]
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
            max_decoding_length=min(limit, config.max_position_embeddings),
            max_input_length=0,  # by default it cuts a source at 1,024 tokens
            return_end_token=True,
            return_scores=scored,
        )
        outputs = [start + self.tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        # CTranslate2 gives log p / lengthᵅ.
        scores = [
            one.scores[0] * max(1, len(one.hypotheses[0])) ** (penalty - 1) if scored else None for one in results
        ]
        return outputs, scores


class _Translation(_OnCTranslate2, TranslationPipeline):
    pass


class _Summarization(_OnCTranslate2, SummarizationPipeline):
    pass


def ctranslate2_pipeline(
    task: str, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, quantization: str | None, **options: Any
) -> TextToTextPipeline:
    require_extra("ctranslate2", "ctranslate2")
    import ctranslate2

    kind = _Summarization if task == "summarization" else _Translation
    pipeline = kind(model=model, tokenizer=tokenizer, device=model.device, **options)
    pipeline.tokens = vocabulary(model, tokenizer)

    def convert(folder: Path) -> None:
        logger.info(f"Converting the model for CTranslate2, once. It is kept in {folder.parent}")
        write_ctranslate2(model, tokenizer, folder, quantization)

    key = model.config.to_json_string(), _hash_weights(model), pipeline.tokens, quantization, ctranslate2.__version__
    folder = cached_entry("ctranslate2", key, f"a translator of {model.num_parameters():,} parameters", convert)
    pipeline.translator = _open_translator(folder, pipeline.tokens[0], on_gpu=model.device.type == "cuda")
    return pipeline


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
    return ctranslate2.Translator(str(folder), "cpu", inter_threads=torch.get_num_threads(), intra_threads=1)


def _hash_weights(model: PreTrainedModel) -> str:
    digest = hashlib.sha256()
    for weight in model.parameters():
        digest.update(weight.detach().cpu().contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()
