"""One block, and the three families that are built from it."""
