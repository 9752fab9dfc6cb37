"""Reads WikiExtractor's output."""

from .base import Format

FORMATS: list[Format] = []
