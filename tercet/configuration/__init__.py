"""Defines the model configs, their presets, the table of heads and the registry of users' parts."""
