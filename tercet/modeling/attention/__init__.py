"""Multi-head attention, its faster forms, and the description of which keys a query may see."""
