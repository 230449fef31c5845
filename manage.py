#!/usr/bin/env python
"""The `agentdesk` command, from a checkout."""

from agentdesk.cli import main

if __name__ == "__main__":
    main()
