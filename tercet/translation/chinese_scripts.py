"""Tells simplified from traditional Chinese, and converts one into the other with OpenCC."""

import re
from functools import cache
from typing import Any

from ..tokenization.boundaries import has_han

SCRIPTS = ("simplified", "traditional")

# Traditional means Taiwan's standard forms, such as 為 and 裡. Words are not replaced: 软件 becomes 軟件, not 軟體.
_CONVERSIONS = {"simplified": "tw2s", "traditional": "s2tw"}
_KANA = re.compile("[\u3041-\u3096\u30a1-\u30fa]")


def script_of(text: str) -> str | None:
    """Return a text's script, or None if it is not Chinese or has only characters that both scripts share."""
    if not has_han(text) or _KANA.search(text):
        return None
    if _converter("t2s").convert(text) != text:
        return "traditional"
    # Some characters, such as 后 and 里, are traditional too. Big5 has those.
    changed = set(text).difference(_converter("s2t").convert(text))
    return "simplified" if any(not character.encode("big5", "ignore") for character in changed) else None


def in_script(text: str, script: str) -> str:
    """Convert a text that has characters of the other script. Any other text is returned as it is."""
    found = script_of(text)
    is_mixed = found == script == "traditional" and script_of(_outside_big5(text)) == "simplified"
    return _converter(_CONVERSIONS[script]).convert(text) if is_mixed or found not in (None, script) else text


def _outside_big5(text: str) -> str:
    return "".join(character for character in text if not character.encode("big5", "ignore"))


@cache
def _converter(name: str) -> Any:
    from opencc import OpenCC

    return OpenCC(name)
