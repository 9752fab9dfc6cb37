"""Checkpoints: their folders, their tensors, the records that they copy, and the migration of earlier ones."""
