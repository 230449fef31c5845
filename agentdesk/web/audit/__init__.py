"""The pages under Audit."""
