"""Reads the formats of translation tools."""

from .base import Format

FORMATS: list[Format] = []
