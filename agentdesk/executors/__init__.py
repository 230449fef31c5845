"""Running tools, as functions, HTTP endpoints or on MCP servers, with time-outs that stop them."""
