"""Bringing runs in from files and spans, and writing them out."""
