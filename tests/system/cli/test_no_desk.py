"""A command that reads a desk fails where there is none, and leaves nothing behind."""

import psycopg
import pytest

from tests.harness.desk import command


@pytest.mark.parametrize(
    "line",
    [
        *(f"audit {name}" for name in ("verify", "export", "checkpoint", "key", "reconcile")),
        *("export", "suite export s", "erase run_x", "backup copy", "halt", "resume"),
        *("policy test", "token list", "token create admin", "token revoke tok_x"),
        *("user change admin --disable", "user confirm admin", "user reset-passkeys admin"),
    ],
)
def test_a_command_fails_in_an_empty_folder_and_leaves_it_empty(tmp_path, line):
    refused = command(tmp_path, *line.split())
    assert (refused.returncode, refused.stdout) == (2, "")
    assert f"There is no desk in {tmp_path}" in refused.stderr
    assert list(tmp_path.iterdir()) == []


def test_tables_that_a_stray_command_left_are_no_desk(tmp_path):
    assert command(tmp_path, "user", "add", "system", "--role", "admin").returncode == 1
    for arguments in (["audit", "verify"], ["export"], ["halt"], ["resume"], ["erase", "run_x"]):
        refused = command(tmp_path, *arguments)
        assert (refused.returncode, "There is no desk" in refused.stderr) == (2, True)


def test_an_empty_postgresql_database_is_no_desk_and_stays_empty(tmp_path, servers):
    url = servers().new_environment()["DATABASE_URL"]
    refused = command(tmp_path, "audit", "verify", DATABASE_URL=url)
    assert (refused.returncode, "no desk in the database" in refused.stderr) == (2, True)
    with psycopg.connect(url) as database:
        tables = database.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        assert (tables.fetchall(), list(tmp_path.iterdir())) == ([], [])
