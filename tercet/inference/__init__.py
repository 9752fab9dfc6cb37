"""Running a trained model over new text."""
