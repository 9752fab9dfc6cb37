"""Implements greedy search, sampling, beam search and the key-value caches."""
