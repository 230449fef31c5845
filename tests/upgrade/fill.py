"""Makes the fixture in `release1/`: run it as `python -m tests.upgrade.fill`.

It installs release 1 with its own locked dependencies, has it serve a desk on each database, lives
through `history.py` there, and keeps what was stored and answered. Run it only to add to that
history; never change what it wrote to make a test pass. The keys and tokens guard nothing else.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from tests.harness.accounts import ACCOUNTS, PASSWORD
from tests.harness.basics import ROOT, eventually, program
from tests.harness.desk import Desk, environment
from tests.harness.outside import Outside
from tests.harness.servers import running_servers
from tests.upgrade import history

RELEASE = "08fd977"
FIXTURE = Path(__file__).parent / "release1"


class ReleasedDesk(Desk):
    def command(self, *arguments, input=""):
        return subprocess.run(
            [*self.program, *arguments],
            env=environment(self.home, **self.variables),
            input=input,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )


def install(folder):
    """Gives the command that runs it."""
    source, python = folder / "source", folder / "venv" / "bin" / "python"
    archive = folder / "source.zip"
    subprocess.run(["git", "archive", "--output", archive, RELEASE], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, source)
    uv, lock = [sys.executable, "-m", "uv", "--quiet"], source / "requirements.lock"
    subprocess.run([*uv, "venv", "--python", sys.executable, folder / "venv"], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, "-c", lock, source], check=True)
    return [python.with_name("agentdesk")]


def open_with_accounts(desk):
    shutil.copytree(FIXTURE / "home", desk.home, dirs_exist_ok=True)
    desk.replace_settings(desk.settings_file.read_text()).start()
    for name, options in ACCOUNTS.items():
        desk.command("user", "add", name, *options, "--password-stdin", input=PASSWORD)
        desk.tokens[name] = desk.command("token", "create", name).stdout.strip()
        (visitor := desk.visitor()).sign_in(name)
        desk.cookies[name] = visitor.cookies["sessionid"]


def downloads(desk, runs):
    edited, auditor = runs["edited"], desk.session("auditor")
    receipt = f"/audit/receipts/{edited.id}/{edited.calls[-1]['id']}/"
    exported = [runs[name].id for name in ("edited", "settled", "external", "imported", "traced")]
    return {
        "runs.jsonl": desk.command("export", *exported).stdout,
        "receipt.jsonl": auditor.submit(receipt).text,
        "audit.jsonl": auditor.submit("/audit/download/", file="evidence.jsonl").text,
        "checkpoint.json": desk.command("audit", "checkpoint").stdout,
        "public_key.pem": desk.command("audit", "key").stdout,
    }


def answers(desk, runs):
    """One line for each item of each of the API's lists."""
    paths = ["/runs", "/approvals", f"{runs['replayed'].path}/differences"]
    paths += [f"{run.path}/{part}" for run in runs.values() for part in ("steps", "calls")]
    return "".join(json.dumps([path, item]) + "\n" for path in paths for item in desk.list(path))


def dump(desk):
    if desk.embedded:
        command = [program("sqlite3"), desk.home / ".agentdesk" / "desk.sqlite3", ".dump"]
        return subprocess.check_output(command, text=True)
    command = [program("pg_dump"), "--inserts", "--no-owner", desk.variables["DATABASE_URL"]]
    # Blank lines and comments go, and so do the commands that only psql knows.
    return re.sub(r"(?m)^(--.*|\\.*|)\n", "", subprocess.check_output(command, text=True))


def fill(desk, folder):
    open_with_accounts(desk)
    runs = history.live_through(desk)
    unindexed = "SELECT 1 FROM traces_run WHERE indexed < step_count AND status <> 'running'"
    eventually(lambda: not desk.sql(unindexed), "the runs at rest to be indexed")
    files = downloads(desk, runs) | {"answers.jsonl": answers(desk, runs)}
    desk.kill()
    assert "Traceback" not in desk.output, desk.output
    facts = {
        "stopped_at": datetime.now(UTC).isoformat(),
        "outside": desk.outside.url,
        "runs": {name: run.id for name, run in runs.items()},
        "tokens": desk.tokens,
        "cookies": desk.cookies,
    }
    files |= {"facts.json": json.dumps(facts, indent=2) + "\n", "dump.sql": dump(desk)}
    for name in ("secret_key", "signing_key.pem"):
        files[name] = (desk.home / ".agentdesk" / name).read_text()
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        assert str(desk.home.parent) not in text and str(ROOT) not in text, f"{name} holds a path"
        (folder / name).write_text(text)


def main():
    os.environ.pop("PYTHONPATH", None)  # Release 1 must import nothing from this checkout.
    with tempfile.TemporaryDirectory() as work, Outside() as outside, running_servers() as servers:
        command = install(Path(work))
        for database, variables in {"sqlite": {}, "postgresql": servers.new_environment()}.items():
            (home := Path(work, database)).mkdir()
            with ReleasedDesk(home) as desk:
                desk.program, desk.outside, desk.variables = command, outside, variables
                fill(desk, FIXTURE / database)
        outside.shutdown()


if __name__ == "__main__":
    main()
