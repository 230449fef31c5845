"""The HTTP API. Routes only translate: the work is done by the actions that pages also call."""
