"""What sessions with MCP servers share."""

import subprocess
import sys

LISTING = """
import asyncio, threading, time
from agentdesk.config import McpServer
from agentdesk.executors import descriptions

make = asyncio.new_event_loop
asyncio.new_event_loop = lambda: time.sleep(0.2) or make()
servers = {name: McpServer(command=["true"], env=["NOT_SET"], timeout_s=5) for name in "abc"}
descriptions.offered(servers)
print(sum(thread.name == "mcp" for thread in threading.enumerate()))
"""


def test_servers_that_are_listed_side_by_side_share_one_event_loop():
    """With two, a session could wait on one loop for a future of the other, and lose its tools."""
    assert subprocess.check_output([sys.executable, "-c", LISTING], text=True) == "1\n"
