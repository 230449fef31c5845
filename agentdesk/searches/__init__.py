"""Searches that people have saved, and the watch that tells channels what turns up in them."""
