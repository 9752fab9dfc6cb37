"""`tercet compare`: variants of one run with several seeds each, and their table."""
