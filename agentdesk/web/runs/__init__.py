"""The pages under Runs."""
