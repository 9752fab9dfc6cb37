"""Writes results as tables: the rows of the input, with new columns."""
