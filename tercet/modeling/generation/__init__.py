"""Decoding: greedy, sampled and beam search, and the key-value caches."""
