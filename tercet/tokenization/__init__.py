"""Defines and trains the tokenizers, and finds word and sentence boundaries."""

TOKENIZER_TYPES = ("bpe", "unigram", "wordpiece", "char")  # here, the command line reads them without transformers
