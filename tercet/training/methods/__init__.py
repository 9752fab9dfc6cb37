"""The ways in which a model learns. Each is an object that takes a prepared run and returns a trained model."""
