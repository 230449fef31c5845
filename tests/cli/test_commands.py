"""Commands that need no server."""

import pytest
from django.core.management import call_command


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("user add System --role admin", "reserved"),
        ("user add ADMIN --role viewer", "already an account"),
        ("user add new --role boss", "'approver'"),
        ("user add new --role admin --password-stdin", "too short"),
        ("token create nobody", "no account named nobody"),
    ],
)
def test_a_refused_command_says_why(desk, arguments, words):
    refused = desk.command(*arguments.split())
    assert (refused.returncode > 0, refused.stdout) == (True, "")
    assert words in refused.stderr


def test_the_migrations_match_the_models(blank_desk):
    call_command("makemigrations", check=True, dry_run=True)
