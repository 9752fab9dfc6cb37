"""Defines and trains the tokenizers, and finds word and sentence boundaries."""
