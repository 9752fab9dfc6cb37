"""Holds faster forms of the layers. They are applied from outside while a model trains, and never saved with it."""
