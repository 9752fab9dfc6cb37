"""From the sources that a run names to its token ids: the survey, the cache and the blocks."""
