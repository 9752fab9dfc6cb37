"""Downloads from the Hub, uploads to it, and the model card."""
