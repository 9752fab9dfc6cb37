"""What a model can be trained to do. Each task has a folder, and a line in `registry.py`."""
