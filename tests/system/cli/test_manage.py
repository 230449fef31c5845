"""`manage.py` offers Django's commands beside the desk's."""

import subprocess
import sys
from functools import partial

import pytest

from tests.harness.basics import ROOT, program
from tests.harness.desk import command, environment


def run_manage(home, *arguments, **variables):
    line = [sys.executable, ROOT / "manage.py", *arguments]
    return subprocess.run(line, env=environment(home, **variables), capture_output=True, text=True)


@pytest.fixture
def manage(tmp_path):
    return partial(run_manage, tmp_path)


def test_djangos_commands_work_on_the_desk_in_the_home(manage):
    assert "[ ] 0001_initial" in manage("showmigrations", "traces").stdout
    assert "Added admin" in manage("user", "add", "admin", "--role", "admin").stdout
    assert "[ ]" not in manage("showmigrations").stdout
    assert manage("shell", "-v0", "-c", "print(User.objects.get())").stdout == "admin\n"
    checked = manage("makemigrations", "--check")
    assert (checked.returncode, checked.stdout, checked.stderr) == (0, "No changes detected\n", "")


def test_dbshell_is_given_the_arguments_after_two_dashes(manage):
    program("sqlite3")
    assert manage("dbshell", "--", "SELECT 6 * 7").stdout == "42\n"


def test_check_is_the_desks(manage, tmp_path):
    command(tmp_path, "init")
    assert "agentdesk.toml is valid" in manage("check").stdout


def test_help_covers_both_and_only_manage_py_has_djangos(manage, tmp_path):
    helped = " ".join(manage("--help").stdout.split())
    assert "Serve the pages" in helped and "as with check, the desk's command runs" in helped
    assert list(tmp_path.iterdir()) == []
    assert "dbshell" in manage("help").stdout
    assert "--plan" in manage("showmigrations", "--help").stdout
    assert "No such command" in command(tmp_path, "shell").stderr


def test_mistakes_are_named_without_a_traceback(manage):
    unknown, misconfigured = manage("shel"), manage("shell", DATABASE_URL="mysql://x")
    assert (unknown.returncode, "Did you mean shell?" in unknown.stderr) == (1, True)
    assert misconfigured.stderr.startswith("Error: DATABASE_URL must look like")
