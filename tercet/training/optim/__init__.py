"""Holds the optimizers and the learning-rate schedule."""
