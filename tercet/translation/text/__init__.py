"""The text layer: translates strings and keeps their placeholders. Saved translators carry a copy of it."""
