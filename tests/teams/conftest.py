import pytest
from django.test import Client

from agentdesk.accounts.models import User
from tests.harness.accounts import PASSWORD

PAYROLL = """
[agents.payroll]
model = "main"
system = "You pay the salaries."
tools = ["lookup", "ticket", "refund"]
groups = ["wages", "finance"]
"""
ACCOUNTS = {
    "member": ["--role", "approver", "--group", "wages"],
    "wages-bot": ["--role", "agent", "--agent", "payroll"],
}


@pytest.fixture
def blank_desk(blank_desk):
    """The standard desk with a team's agent, one of its members, and its program's account."""
    for name, options in ACCOUNTS.items():
        blank_desk.command("user", "add", name, *options, "--password-stdin", input=PASSWORD)
        blank_desk.tokens[name] = blank_desk.command("token", "create", name).stdout.strip()
        client = Client()
        client.force_login(
            User.objects.get(username=name), "django.contrib.auth.backends.ModelBackend"
        )
        blank_desk.cookies[name] = client.cookies["sessionid"].value
    return blank_desk.declare(PAYROLL)
