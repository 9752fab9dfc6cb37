"""Finds a model's files on the Hub or in a folder, uploads a model, and writes its card."""
