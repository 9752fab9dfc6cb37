"""Finds the text in each kind of document, and puts its translation in the same place. One file for each format."""
