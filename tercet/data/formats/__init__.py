"""Turns sources into rows. Each file format has one module, and one line in `registry.py`."""
