"""Metrics as plain functions. None of them runs a model."""
