"""Runs made of other runs: the demo, and comparisons of variants over several seeds."""
