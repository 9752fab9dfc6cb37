"""The kinds of tokenizer, where the command can read them without loading the libraries."""

TOKENIZER_TYPES = ("bpe", "unigram", "wordpiece", "char")
