"""Run as a program in a new home: adds the tests' accounts, and prints their tokens as JSON."""

import json

from click.testing import CliRunner

from agentdesk.cli import main

PASSWORD = "correct horse battery"
ACCOUNTS = {
    **{role: ["--role", role] for role in ("viewer", "operator", "approver", "auditor", "admin")},
    "agent": ["--role", "agent", "--agent", "support"],
    "second-operator": ["--role", "operator"],
    "finance-approver": ["--role", "approver", "--group", "finance"],
}

if __name__ == "__main__":
    tokens = {}
    for name, options in ACCOUNTS.items():
        CliRunner().invoke(main, ["user", "add", name, *options, "--password-stdin"], PASSWORD)
        tokens[name] = CliRunner().invoke(main, ["token", "create", name]).stdout.strip()
    print(json.dumps(tokens))
