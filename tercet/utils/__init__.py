"""Holds the helpers that know nothing of models or data: logging, iterators, devices, file modes and plots."""
