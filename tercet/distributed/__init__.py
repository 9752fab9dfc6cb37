"""Spreads a run over processes. All of it is applied from outside the models."""
