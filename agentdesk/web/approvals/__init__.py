"""The pages under Approvals."""
