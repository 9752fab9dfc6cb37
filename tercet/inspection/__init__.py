"""Measures a model's attention and vectors, and draws the results on one HTML page."""
