"""The sample desk: a database on-call assistant. `desk/` is its home, as a user would write it."""
