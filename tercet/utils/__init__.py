"""Plumbing that knows no model: logging, files, the cache, hardware and plots."""
