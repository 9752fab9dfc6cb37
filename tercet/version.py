"""The version, where both setup.py and the command can read it without importing torch."""

__version__ = "0.1.0"
