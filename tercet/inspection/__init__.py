"""Looking into a model: what its attention does, what its vectors hold, and the page that shows it."""
