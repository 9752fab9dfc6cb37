"""Loads any model as one of tercet's. Each Hugging Face architecture has one file, for importing and exporting."""
