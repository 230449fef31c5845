"""Whole runs as values: storing and loading them, forking them, and comparing two."""
