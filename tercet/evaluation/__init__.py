"""Metrics, as local `evaluate` modules that need no network."""
