"""From token ids to batches: ragged arrays, the sampler, padding and masking."""
