"""Checkpoints: their folders, what a run puts into them, and when it may go on from one."""
