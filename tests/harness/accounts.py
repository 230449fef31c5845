"""The tests' accounts. Run as a program in a new home, it adds them and prints their keys."""

import json

from click.testing import CliRunner
from django.contrib.auth import get_user_model
from django.test import Client

from agentdesk.cli import main, startup
from tests.harness.processes import hash_passwords_quickly

PASSWORD = "correct horse battery"
ACCOUNTS = {
    **{role: ["--role", role] for role in ("viewer", "operator", "approver", "auditor", "admin")},
    "agent": ["--role", "agent", "--agent", "support"],
    "second-operator": ["--role", "operator"],
    "finance-approver": ["--role", "approver", "--group", "finance"],
}


def add_all():
    """Returns each account's token, and the cookie of a session of its own."""
    hash_passwords_quickly()
    tokens, cookies = {}, {}
    for name, options in ACCOUNTS.items():
        CliRunner().invoke(main, ["user", "add", name, *options, "--password-stdin"], PASSWORD)
        tokens[name] = CliRunner().invoke(main, ["token", "create", name]).stdout.strip()
        user, client = get_user_model().objects.get(username=name), Client()
        client.force_login(user, "django.contrib.auth.backends.ModelBackend")
        cookies[name] = client.cookies["sessionid"].value
    return tokens, cookies


if __name__ == "__main__":
    startup.load_django()
    print(json.dumps(add_all()))
