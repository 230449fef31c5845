"""Suites of cases made from decisions, and experiments on them. Only the model is ever called."""
