"""Computes losses as named (sum, count) terms, and fuses the output layer with its cross entropy."""
