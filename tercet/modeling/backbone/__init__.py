"""Defines the block, the stack of blocks, and the base class that initializes and saves every model."""
