"""MERGED: say what this folder holds."""
