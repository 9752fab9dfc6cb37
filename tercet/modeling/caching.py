"""The decoders' cache, under both of the names that transformers has given it."""

from dataclasses import fields
from typing import Any

from transformers import Cache, DynamicCache, EncoderDecoderCache, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutputWithPast

# What the output classes of the installed transformers call it.
CACHE_FIELD = "cache" if "cache" in {field.name for field in fields(BaseModelOutputWithPast)} else "past_key_values"


def cache_for(model: PreTrainedModel, given: Cache | None, use_cache: bool | None) -> Cache | None:
    """The caller's cache, else a new one if it is wanted. Training makes none."""
    config = model.config
    if given is not None or model.training or not (config.use_cache if use_cache is None else use_cache):
        return given
    cache = DynamicCache(config=config)
    return EncoderDecoderCache(cache, DynamicCache()) if config.is_encoder_decoder else cache


def cache_output(cache: Cache | None) -> dict[str, Any]:
    return {CACHE_FIELD: cache}
