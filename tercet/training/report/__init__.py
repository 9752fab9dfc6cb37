"""What a finished run reports: its metrics, its verdict, and their tables."""
