"""Records what happened: runs, their steps and calls, and the audit chain."""
