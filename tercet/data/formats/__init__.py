"""File formats: each turns a source into rows."""
