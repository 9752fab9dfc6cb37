"""What the user asked of a run, and how a resumed run inherits its options."""
