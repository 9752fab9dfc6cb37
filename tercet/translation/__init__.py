"""Translates documents: finds their text, protects what must not change, and writes the same kind of file."""
