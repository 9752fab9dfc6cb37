"""Translates texts. These modules travel with a saved translator."""
