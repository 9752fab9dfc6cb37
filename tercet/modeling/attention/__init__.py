"""Implements multi-head attention, its faster forms, and the rules for which keys a query may see."""
