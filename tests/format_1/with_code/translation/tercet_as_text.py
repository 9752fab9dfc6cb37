"""How a tokenizer is called on a user's text."""

# A literal `[MASK]` or `</s>` in it is text, and no text is too long before it has been put into windows.
AS_TEXT = {"split_special_tokens": True, "verbose": False}
