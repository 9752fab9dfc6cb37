"""Uses a trained model: evaluates it, predicts, translates, generates and fills masks."""
