"""Outside message formats, each translated to and from `traces.messages` in one place.

A provider's module has `declare`, `write_request`, `read_reply`, and `assemble`, which makes of a
stream's events the body that `read_reply` takes. Its `read_message` is for recordings.
"""
