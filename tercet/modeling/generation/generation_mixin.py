"""`generate()` for the two decoders. transformers prepares the call; for the usual options, `Search` then runs it."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache, EncoderDecoderCache, GenerationConfig, GenerationMixin, PreTrainedModel

from .kv_cache import PreallocatedCache
from .search import Search

# None of these keeps anything for each row, so rows may be dropped. Any other option takes the stock loop.
_USUAL = {
    *("input_ids", "attention_mask", "max_length", "max_new_tokens", "min_length", "min_new_tokens", "use_cache"),
    *("num_beams", "num_return_sequences", "length_penalty", "early_stopping", "do_sample", "temperature", "top_k"),
    *("top_p", "min_p", "no_repeat_ngram_size", "bad_words_ids", "renormalize_logits", "remove_invalid_values"),
    *("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id", "forced_bos_token_id"),
    *("forced_eos_token_id", "transformers_version"),
}


class TercetGenerationMixin(GenerationMixin):
    """transformers knows a model that can generate by the end of this name."""

    def generate(
        self, inputs: Tensor | None = None, generation_config: GenerationConfig | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        """As `transformers.GenerationMixin.generate`."""
        layers = (vars(self.generation_config), vars(generation_config) if generation_config else {}, kwargs)
        asked = {name: value for layer in layers for name, value in layer.items() if value is not None}
        usual = all(name in _USUAL or name.startswith("_") or value is False for name, value in asked.items())
        samples_beams = asked.get("do_sample") and asked.get("num_beams", 1) > 1
        # PEFT's prompts and accelerate's offloading both act through the stock loop; only its cache can forget.
        plain = not vars(self).keys() & {"prepare_inputs_for_generation", "_hf_hook"} and not self.training
        plain = plain and self.config.attention_pattern == "full" and not torch.distributed.is_initialized()
        if usual and plain and asked.get("use_cache", True) and not samples_beams and not args:
            kwargs["custom_generate"] = _search
        return super().generate(inputs, generation_config, *args, **kwargs)


class _ModelSteps:
    """Feeds a model what its cache has not seen. The beams of one input share that input's memory."""

    def __init__(self, model: PreTrainedModel, cache: PreallocatedCache, mask: Tensor | None, memory: Tensor | None):
        self.model, self.cache, self.mask, self.memory = model, cache, mask, memory
        self.both = None if memory is None else EncoderDecoderCache(cache, DynamicCache())

    def logits(self, ids: Tensor) -> Tensor:
        past = self.cache.length
        inputs: dict[str, Any] = {"input_ids": ids[:, past:], "cache": self.cache, "logits_to_keep": 1}
        if self.memory is not None:
            source = {"encoder_outputs": (self.memory,), "attention_mask": self.mask}
            inputs = {"decoder_input_ids": ids[:, past:], "cache": self.both, **source}
        elif self.mask is not None:
            mask = F.pad(self.mask, (0, ids.shape[1] - self.mask.shape[1]), value=1)
            inputs |= {"attention_mask": mask, "position_ids": (mask.cumsum(1)[:, past:] - 1).clamp(min=0)}
        logits = self.model(**inputs, return_dict=True).logits
        self.cache.length = ids.shape[1]
        return logits[:, -1].float()

    def keep(self, rows: Tensor, inputs: Tensor | None) -> None:
        self.cache.reorder_cache(rows)
        if self.memory is None or self.both is None:
            self.mask = None if self.mask is None else self.mask[rows]
        elif inputs is not None:
            self.both.cross_attention_cache.batch_select_indices(inputs)
            self.memory, self.mask = self.memory[inputs], None if self.mask is None else self.mask[inputs]


def _search(
    model: PreTrainedModel, input_ids: Tensor, logits_processor: Any, generation_config: GenerationConfig, **kwargs: Any
) -> Tensor:
    settings, beams = generation_config, generation_config.num_beams
    mask, source = kwargs.get("attention_mask"), kwargs.get("encoder_outputs")
    # transformers has repeated each input for its beams.
    mask = None if mask is None or mask.all() else mask[::beams]
    memory = None if source is None else source.last_hidden_state[::beams]
    steps = _ModelSteps(model, PreallocatedCache(len(input_ids), settings.max_length), mask, memory)
    end_ids = torch.as_tensor([] if settings.eos_token_id is None else settings.eos_token_id).view(-1).to(input_ids)
    search = Search(steps, logits_processor, settings, end_ids)
    with torch.inference_mode():
        texts = search.beams(input_ids[::beams]) if beams > 1 else search.one_path(input_ids)
    padding = settings.pad_token_id
    if len(end_ids) and (padding is None or (beams > 1 and padding == 0)):  # as the stock searches pad
        padding = end_ids[0]
    return pad_sequence(texts, batch_first=True, padding_value=int(padding or 0))
