"""Builds the parts of a GGUF file for llama.cpp, and the Modelfile for Ollama."""
