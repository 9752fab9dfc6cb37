"""Adds `generate()` to the decoders. transformers prepares the call, and `Search` runs the common cases faster."""

from functools import partial
from typing import Any, get_type_hints

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig, GenerationMixin, PreTrainedModel
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
)

from .kv_cache import PreallocatedCache
from .search import ModelSteps, Search, keep_processor_rows

# The logits processors of these options follow when rows are dropped, so `Search` may drop finished rows.
# With any other option, transformers' own loop runs.
_FAST_OPTIONS = {
    *("input_ids", "attention_mask", "max_length", "max_new_tokens", "min_length", "min_new_tokens", "use_cache"),
    *("num_beams", "num_return_sequences", "length_penalty", "early_stopping", "do_sample", "temperature", "top_k"),
    *("top_p", "min_p", "no_repeat_ngram_size", "bad_words_ids", "renormalize_logits", "remove_invalid_values"),
    *("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id", "forced_bos_token_id"),
    *("forced_eos_token_id", "repetition_penalty", "streamer", "transformers_version"),
}


class TercetGenerationMixin(GenerationMixin):
    """Provides `generate()`. The name must end in `GenerationMixin`, or transformers thinks a model cannot generate."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """List each class in the table by which other libraries tell a GPT from an encoder-decoder.

        With label smoothing, `Trainer` shifts the labels only for a listed class name. lm-eval looks up the
        `model_type`. Registering with an `Auto*` class adds neither, and a folder's code needs both too.
        """
        super().__init_subclass__(**kwargs)
        config = get_type_hints(cls)["config"]
        is_seq2seq = getattr(config, "is_encoder_decoder", False)
        table = MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES if is_seq2seq else MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        if table.setdefault(config.model_type, cls.__name__) != cls.__name__:  # a subclass
            table[cls.__name__] = cls.__name__

    def generate(
        self, inputs: Tensor | None = None, generation_config: GenerationConfig | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        """Generate tokens. The arguments and the result are those of `transformers.GenerationMixin.generate`."""
        given = (vars(self.generation_config), vars(generation_config) if generation_config else {}, kwargs)
        options = {name: value for settings in given for name, value in settings.items() if value is not None}
        if not args and self._can_use_fast_search(options):
            # transformers gives the streamer the prompt, but does not pass the streamer on.
            kwargs["custom_generate"] = partial(_search, kwargs.get("streamer"))
        return super().generate(inputs, generation_config, *args, **kwargs)

    @staticmethod
    def create_masks_for_generate(attention_mask: Tensor | None, **kwargs: object) -> Tensor | None:
        """Keep `generate()` from expanding the padding mask for a static cache. `Visibility` expands it later."""
        return attention_mask

    def _can_use_fast_search(self, options: dict[str, Any]) -> bool:
        supported = (name in _FAST_OPTIONS or name.startswith("_") or value is False for name, value in options.items())
        if not all(supported) or not options.get("use_cache", True):
            return False
        if (options.get("do_sample") or "streamer" in options) and options.get("num_beams", 1) > 1:
            return False
        # PEFT's prompt tuning and accelerate's offloading both work through transformers' loop.
        if vars(self).keys() & {"prepare_inputs_for_generation", "_hf_hook"}:
            return False
        # Only transformers' cache can drop the keys that have left a sliding window.
        return self.config.attention_pattern == "full" and not self.training and not torch.distributed.is_initialized()


def _search(
    streamer: Any,
    model: PreTrainedModel,
    input_ids: Tensor,
    logits_processor: Any,
    generation_config: GenerationConfig,
    **kwargs: Any,
) -> Tensor:
    """Run `Search` on the inputs that transformers has prepared. Returns the padded ids, (rows, length)."""
    settings = generation_config
    beams = settings.num_beams
    mask = kwargs.get("attention_mask")
    source = kwargs.get("encoder_outputs")
    # transformers has repeated each input once for each beam, but `Search` needs only one copy.
    mask = None if mask is None or mask.all() else mask[::beams]
    memory = None if source is None else source.last_hidden_state[::beams]
    steps = ModelSteps(model, PreallocatedCache(len(input_ids), settings.max_length), mask, memory)
    end_ids = torch.as_tensor([] if settings.eos_token_id is None else settings.eos_token_id).view(-1).to(input_ids)
    pad_id = settings.pad_token_id
    if len(end_ids) and (pad_id is None or (beams > 1 and pad_id == 0)):  # transformers pads in the same way
        pad_id = end_ids[0]
    pad_id = int(pad_id or 0)

    def stream(rows: Tensor, tokens: Tensor) -> None:
        streamer.put(tokens.new_full((len(input_ids),), pad_id).index_copy_(0, rows, tokens).cpu())

    keep_processor_rows(logits_processor, slice(None, None, beams))
    search = Search(steps, logits_processor, settings, end_ids)
    with torch.inference_mode():
        if beams > 1:
            sequences = search.beam_search(input_ids[::beams])
        else:
            sequences = search.greedy_or_sample(input_ids, None if streamer is None else stream)
    if streamer is not None:
        streamer.end()
    return pad_sequence(sequences, batch_first=True, padding_value=pad_id)
