"""From `agentdesk.toml` to a complete `Config`, or to a list of every mistake in it."""
