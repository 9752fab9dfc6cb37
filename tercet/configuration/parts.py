"""Lists the parts that a config can name: the built-in ones, and those that users have registered."""

from typing import Any

from ..errors import TercetError

# The config fields that can name a part, each with the names that tercet itself provides.
BUILT_IN = {
    "attention_pattern": ("full", "window", "lsh"),
    "feed_forward": ("plain", "gated"),
    "norm_type": ("layernorm", "rmsnorm"),
    "position_encoding": ("sinusoidal", "learned", "rotary", "relative", "none"),
}
REGISTERED: dict[str, dict[str, type]] = {field: {} for field in BUILT_IN}


def find_part(config: Any, field: str) -> type:
    """Return the registered class that a config field names."""
    name = getattr(config, field)
    if name in REGISTERED[field]:
        return REGISTERED[field][name]
    file_name = (config.part_files or {}).get(name, "that defines it")
    raise TercetError(
        f"This model needs the {field} {name!r}, which is code that the model's author wrote. If you trust the file "
        f"{file_name}, pass it as --parts FILE. In Python, import the file or pass trust_remote_code=True."
    )
