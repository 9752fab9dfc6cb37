"""Defines the model families and their heads: BERT, GPT, seq2seq and the forecaster."""
