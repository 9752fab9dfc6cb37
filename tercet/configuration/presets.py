from .family_configs import PRESETS, SIZES, preset_fields  # noqa: F401
