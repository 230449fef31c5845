"""Run as a program in a new home: adds the tests' accounts, and prints tokens and sessions."""

import json

from click.testing import CliRunner

from agentdesk.cli import main, startup
from tests.harness.processes import hash_passwords_quickly

PASSWORD = "correct horse battery"
ACCOUNTS = {
    **{role: ["--role", role] for role in ("viewer", "operator", "approver", "auditor", "admin")},
    "agent": ["--role", "agent", "--agent", "support"],
    "second-operator": ["--role", "operator"],
    "finance-approver": ["--role", "approver", "--group", "finance"],
}

if __name__ == "__main__":
    startup.load_django()
    hash_passwords_quickly()
    from django.contrib.auth import get_user_model
    from django.test import Client

    tokens, cookies = {}, {}
    for name, options in ACCOUNTS.items():
        CliRunner().invoke(main, ["user", "add", name, *options, "--password-stdin"], PASSWORD)
        tokens[name] = CliRunner().invoke(main, ["token", "create", name]).stdout.strip()
        user, client = get_user_model().objects.get(username=name), Client()
        client.force_login(user, "django.contrib.auth.backends.ModelBackend")
        cookies[name] = client.cookies["sessionid"].value
    print(json.dumps([tokens, cookies]))
