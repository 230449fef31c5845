"""The MCP gateway: `transport` is its HTTP side, and `tools` its door onto the gate."""
