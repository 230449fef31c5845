"""The executors, which run tools as Python functions, HTTP requests or MCP calls."""
