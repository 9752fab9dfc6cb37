"""Chooses the values that the user left open: the recipes, the model size and the hyperparameters."""
