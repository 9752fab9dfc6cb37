"""Reads the kinds of data that several tasks share: running text, tagged tokens, and the inputs of a trained model."""
