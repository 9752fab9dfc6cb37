"""Finds the markup inside a catalogue's message: reStructuredText, Markdown, and the placeholders of web frameworks.

The text layer knows placeholders such as `{name}` and `%s`, which look like nothing else. Those here could also be
prose, so they count only in a catalogue.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .passages import Span

SUBSTITUTION = r"(?<![\w|])\|\w(?:[\w.-]|[ ](?=\w))*+\|_{0,2}(?!\w)"  # as in |version|

_ROLE = r"(?<![\w:.+-])(?::[\w.+-]++)++:|\{[\w:-]++\}"  # Sphinx's :py:func: and MyST's {func}
_MARKUP = re.compile(
    rf"""
      (?P<literal>
          (?:{_ROLE})?``(?:(?!``).)++``++
        | (?:{_ROLE})`[^`<]++` | `[^`<]++`(?:__?|(?::[\w.+-]++)++:)        # a role or a reference without a title
        | {SUBSTITUTION}
        | \[[\w\#*.-]++\]_ | (?<![\w.-])[A-Za-z][A-Za-z\d.-]*+_(?![\w*])   # a footnote, a reference of one word
      )(?P<suffix>\\[ ][\w()]*+)?                                         # as in :class:`list`\ s
    | (?:{_ROLE})?`(?P<title>[^`<]*[^`<\s])\s++<[^`<>]++>`_{{0,2}}
    | (?P<other_role>(?:{_ROLE})`[^`]++`)
    | (?<![\w*\\])(?P<stars>\*\*?)(?P<emphasis>[^\s*,.;)/](?:[^*\n]*[^\s*\\])?)(?P=stars)(?![\w*])
    | !?\[(?P<label>[^\[\]]++)\]\((?:[^\s()]|\([^\s()]*+\))++\)
    | (?P<placeholder>
          (?<![\w:]):[A-Za-z_]\w*+                                         # Laravel
        | %[A-Za-z_][\w.]++% | %<\w++>[\d.]*+[a-z]                         # Symfony, Ruby
        | (?<![\w.+-])@(?:(?:\.\w++)?:(?:\([\w.-]++\)|[\w.-]*\w)|[a-z_]\w*+)  # Vue's links, Drupal
        | \$t\([^()]*+\) | \$\d(?![\d.,]?\d) | (?<!\w)__\w+__(?!\w)        # i18next, MediaWiki
        | (?<![\w-])--[a-z][\w-]*+ | (?<!:)::\Z                            # an option, the start of a literal block
      )
    # The text layer keeps these whole, with all that they hold.
    | \{{[^{{}}]*+\}} | </?\w[^<>]*+> | &lt;/?\w(?:(?!&[lg]t;).)*+&gt; | `[^`\n]++` | ://[^\s<>`*]*+
    """,
    re.VERBOSE | re.ASCII | re.DOTALL,
)


class Construct(NamedTuple):
    span: Span
    text: Span | None  # the part that is translated, such as a link's title
    needs_spaces: bool  # reStructuredText does not see markup that touches a letter, not even a Chinese one

    @property
    def markups(self) -> list[Span]:
        return [(self.span[0], self.text[0]), (self.text[1], self.span[1])] if self.text else [self.span]


def find_constructs(message: str, span: Span | None = None) -> Iterator[Construct]:
    for match in _MARKUP.finditer(message, *(span or (0, len(message)))):
        if match.lastgroup in ("title", "emphasis", "label"):
            text = match.span(match.lastgroup)
            yield Construct(match.span(), text, needs_spaces=match.lastgroup != "label")
            yield from find_constructs(message, text)
        elif match.lastgroup:
            yield Construct(match.span(), None, needs_spaces=match.lastgroup != "placeholder")
