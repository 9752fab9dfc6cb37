"""Losses as named (sum, count) terms, and the output layer fused with its cross entropy."""
