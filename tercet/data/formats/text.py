"""Defines plain text, the format of every file whose extension no other format has."""

from .base import Format, Layout
from .csv import read_tab_separated

TEXT = Format("plain text", (".txt",), Layout.LINES, read_tab_separated, splits_at_tabs=True)
