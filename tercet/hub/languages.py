"""Turns --languages into the codes that the Hub accepts in a card."""

import re
from collections.abc import Sequence

from ..errors import TercetError

# An ISO 639 code, and then any subtags of BCP 47, such as a script or a region.
_LANGUAGE_TAG = re.compile(r"([a-z]{2,3}|code|multilingual)(-[a-z0-9]{2,8})*")


def check_languages(languages: Sequence[str]) -> None:
    """Refuse a language that is not written as a code, since the Hub would not list the model under it."""
    for language in languages:
        if not _subtags(language):
            raise TercetError(f"--languages takes ISO 639 codes, such as en,zh or zh-CN, and {language!r} is not one.")


def language_metadata(languages: Sequence[str]) -> dict[str, list[str] | None]:
    """Return a card's `language` and `language_bcp47`. The Hub takes zh as the first, and zh-CN only as the second.

    A language that `check_languages` refuses is left out.
    """
    tags = [subtags for subtags in map(_subtags, languages) if subtags]
    return {
        "language": list(dict.fromkeys(subtags[0] for subtags in tags)) or None,
        "language_bcp47": list(dict.fromkeys("-".join(subtags) for subtags in tags if len(subtags) > 1)) or None,
    }


def _subtags(language: str) -> list[str]:
    """Split a language tag, with each subtag in its usual case, as in zh-Hant-TW. Any other text gives no subtags."""
    tag = language.strip().lower().replace("_", "-")
    if not _LANGUAGE_TAG.fullmatch(tag):
        return []
    code, *others = tag.split("-")
    return [code, *({2: subtag.upper(), 4: subtag.title()}.get(len(subtag), subtag) for subtag in others)]
