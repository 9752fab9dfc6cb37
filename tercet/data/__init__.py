"""Turns users' files into batches of token ids."""
