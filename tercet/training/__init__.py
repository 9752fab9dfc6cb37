"""One training run, from the options to the saved model. Start with `run.py`."""
