"""The MCP gateway, through which an MCP client calls the desk's tools."""
