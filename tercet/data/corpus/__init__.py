"""A training corpus: its scan, its validation split, and its token ids in the cache or as a stream."""
