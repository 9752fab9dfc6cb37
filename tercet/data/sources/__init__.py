"""Finds the user's files and datasets, and turns files into lines of text."""
