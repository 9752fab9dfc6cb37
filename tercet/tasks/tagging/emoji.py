"""Finds emoji, with the selectors and joiners that belong to them."""

import re

# Pictographs and symbols without the musical flat and sharp, the selector for colour, and the frame of a key.
_PICTURES = "\U0001f000-\U0001faff\u2600-\u266c\u2670-\u27bf\u2b00-\u2bff\u231a\u231b\u23e9-\u23fa\ufe0f\u20e3"
_JOINERS = "\u200d\U000e0020-\U000e007f"  # within a family or a regional flag
EMOJI = re.compile(f"(?:[#*0-9©®\u203c-\u2bff]\ufe0f|[{_PICTURES}])[{_PICTURES}{_JOINERS}]*")


def without_emoji(text: str) -> str:
    """Return a text of the same length, with spaces in place of its emoji."""
    return text if text.isascii() else EMOJI.sub(lambda match: " " * len(match[0]), text)
