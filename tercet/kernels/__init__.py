"""Holds faster forms of the block's operations. They are applied from outside in training, and never saved.

A kernel takes the operation's module and arguments. It returns None for a call that it does not cover.
"""
