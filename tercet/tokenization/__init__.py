"""Tokenizer classes, their training, and word and sentence boundaries."""
