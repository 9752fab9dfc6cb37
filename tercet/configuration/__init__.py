"""Defines each family's config and presets, the table of heads and the registry of users' parts."""
