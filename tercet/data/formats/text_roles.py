"""Declares the roles of one text or of a pair of texts, which training and prediction share."""

from dataclasses import replace

from .cells import plain_name
from .columns import TEXT_COLUMNS, TEXT_HINTS, find_text_columns
from .roles import Role
from .table import Table


def text_roles(table: Table, pair: bool | None = None) -> list[Role]:
    """Return the roles `text` and `text_pair`. With `pair` None the second is optional, and with False it is absent.

    Some names stand for a text only beside their partner, such as `question` beside `sentence`.
    """
    text = Role("text", TEXT_COLUMNS, hints=TEXT_HINTS, ranked=True)
    text_pair = Role("text_pair", hints=(*TEXT_COLUMNS, *TEXT_HINTS), optional=not pair)
    named = find_text_columns([plain_name(column.name) for column in table.columns])
    if len(named) == 2 and pair is not False:
        return [replace(text, names=named[:1]), replace(text_pair, names=named[1:])]
    return [text] if pair is False else [text, text_pair]
