"""The pages that show runs and the audit log. They only read."""
