"""Outside message formats, each translated to and from `traces.messages` in one place."""
