"""Decides whether a call may run: its arguments, the policy, and people's decisions."""
