"""Holds the options with which a tokenizer is called on a user's text."""

# A literal `[MASK]` or `</s>` in the text stays ordinary text.
# A long text gives no warning, because the caller splits it into windows afterwards.
AS_TEXT = {"split_special_tokens": True, "verbose": False}
