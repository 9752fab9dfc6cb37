"""Keeps what tercet writes to disk safe: single files, output folders and the cache."""
