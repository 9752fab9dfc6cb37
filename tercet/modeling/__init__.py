"""Defines one Transformer block, and the model families that are built from it."""
