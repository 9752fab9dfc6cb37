"""The options of a run in frozen groups, and how their values are read. Nothing here imports torch."""
