"""Provides the translation, summarization and question answering pipelines, which transformers 5 lacks."""
