"""Writes a model for another runtime, and checks the result against the model."""
