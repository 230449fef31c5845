"""People and programs that may use the desk, and their tokens."""
