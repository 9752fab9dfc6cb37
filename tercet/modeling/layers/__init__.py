"""Defines the small layers of a block: feed-forward, activations, norms, dropout and position embeddings."""
