"""Trains variants of one run with several seeds each, and tabulates the results."""
