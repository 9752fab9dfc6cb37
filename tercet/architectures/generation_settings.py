"""Turns a checkpoint's generation settings into a config that transformers agrees to save."""

from typing import Any

from transformers import GenerationConfig, PreTrainedConfig

from ..hub.download import quiet_loading
from ..utils.logging import logger

_MODES = ("do_sample", "num_beams", "use_cache", "return_dict_in_generate")  # other settings are valid only with these


def generation_config_from(settings: dict[str, Any], config: PreTrainedConfig, model_name: str) -> GenerationConfig:
    """Return a generation config with the token ids of `config`, and with each of the `settings` that is valid.

    transformers refuses to save a setting such as `temperature` without `do_sample`, which would stop a run at its end.
    """
    known = GenerationConfig().to_dict().keys() - {"_from_model_config", "transformers_version"}
    wanted = {name: getattr(config, name, None) for name in sorted(known) if name.endswith("_token_id")}
    wanted |= {name: value for name, value in settings.items() if name in known}
    kept: dict[str, Any] = {}
    for name in sorted(wanted, key=lambda name: name not in _MODES):
        if _is_valid(kept | {name: wanted[name]}):
            kept[name] = wanted[name]
    if dropped := ", ".join(f"{name}={value!r}" for name, value in wanted.items() if name not in kept):
        logger.warning(f"These generation settings of {model_name} do not fit the others, and are left out: {dropped}.")
    return GenerationConfig(**kept)


def _is_valid(settings: dict[str, Any]) -> bool:
    try:
        with quiet_loading():
            GenerationConfig(**settings).validate(strict=True)
    except ValueError:
        return False
    return True
