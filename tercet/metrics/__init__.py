"""Metrics as plain functions, and one adapter to the `evaluate` library."""
