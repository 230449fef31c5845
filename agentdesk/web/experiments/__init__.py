"""The pages of suites, their cases, and their experiments."""
