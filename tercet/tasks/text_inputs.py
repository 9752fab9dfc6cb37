"""Reads the texts that a classifier or a tagger predicts for."""

from .classification.reader import read_inputs as read_text_inputs

__all__ = ["read_text_inputs"]
