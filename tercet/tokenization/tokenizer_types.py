"""Lists the tokenizer types. This file imports nothing, so that the command line can read the list quickly."""

TOKENIZER_TYPES = ("bpe", "unigram", "wordpiece", "char")
