"""Three configs over one base, and their presets."""
