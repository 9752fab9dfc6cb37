"""Hugging Face architectures as tercet's models, in both directions, and the loading of any model."""
