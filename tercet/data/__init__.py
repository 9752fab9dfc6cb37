"""From users' files to batches of ids."""
