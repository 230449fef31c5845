"""These tests have an in-process desk, but start real MCP servers, which takes a second each."""

from tests.executors.conftest import desk_with

__all__ = ["desk_with"]
