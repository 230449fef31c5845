"""Uploaded files, which a worker imports in the background."""
