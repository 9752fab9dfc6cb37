"""Checkpoints: their folders, and the tensors that are stored beside the model."""
