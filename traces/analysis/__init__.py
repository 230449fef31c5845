"""Figures and summaries, worked out from runs for people to read."""
