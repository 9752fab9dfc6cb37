"""What happens between the steps of a run: evaluation, logging, the replay, checkpoints and signals."""
