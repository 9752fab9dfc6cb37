"""Prepares a training corpus: scans it, holds out a validation split, and tokenizes it once or as a stream."""
