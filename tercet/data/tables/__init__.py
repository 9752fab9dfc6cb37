"""Reads a source as a table: finds its header, what each column holds, and the role of each column in a task."""
