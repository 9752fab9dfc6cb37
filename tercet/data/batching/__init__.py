"""Turns token ids into batches: ragged arrays, the sampler, padding and masking."""
