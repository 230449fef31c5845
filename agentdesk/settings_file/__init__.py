"""The settings file, read into a complete `Config` or a list of every mistake in it."""
