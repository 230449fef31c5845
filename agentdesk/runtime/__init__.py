"""The agent loop: actions → tasks → loop → gate."""
