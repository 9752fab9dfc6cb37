"""Takes the full stop off a translated heading or label. A model of sentences ends whatever it writes with one."""

import re

from .segments import Pieces

_ENDS_WITHOUT_PUNCTUATION = re.compile(r"[\w}]\s*\Z")
_FULL_STOP = re.compile(r"(?<!\.)[.。](?=\s*\Z)")


def without_added_stop(source: Pieces, translation: Pieces) -> Pieces:
    """Return the translation without its last full stop, if the source ends without punctuation."""
    source_text = "".join(piece for piece in source if isinstance(piece, str))
    texts = [index for index, piece in enumerate(translation) if isinstance(piece, str) and piece.strip()]
    if not texts or not _ENDS_WITHOUT_PUNCTUATION.search(source_text):
        return translation
    last = texts[-1]
    return (*translation[:last], _FULL_STOP.sub("", str(translation[last])), *translation[last + 1 :])
