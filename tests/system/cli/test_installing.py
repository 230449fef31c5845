"""Installed outside the checkout, the demo works."""

import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from tests.harness.basics import ROOT, eventually, program
from tests.harness.crawl import crawl
from tests.harness.desk import Desk
from tests.harness.driver import Run

UV = str(Path(sys.executable).with_name("uv"))


def run(*arguments, folder):
    return subprocess.run(arguments, cwd=folder, check=True, capture_output=True, text=True).stdout


def clone(folder):
    """The work tree as a fresh repository, so that what is not yet committed is tested too."""
    git = program("git")
    for name in run(git, "ls-files", "-co", "--exclude-standard", folder=ROOT).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=tests", "-c", "user.email=tests@example.test"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "-m", "Copy"]):
        run(git, *arguments, folder=folder)
    return folder


def test_the_installed_demo_really_deletes_rows(tmp_path):
    checkout = clone(tmp_path / "checkout")
    target = f"git+{checkout.as_uri()}"  # which is built into a wheel, and installed from that
    run(UV, "venv", "--python", sys.executable, folder=tmp_path)
    locked = ["--constraint", ROOT / "requirements.lock"]
    run(UV, "pip", "install", "--python", ".venv", *locked, target, folder=tmp_path)
    shutil.rmtree(checkout)

    with Desk(tmp_path) as desk:
        desk.program = [tmp_path / ".venv" / "bin" / "agentdesk"]
        demo = desk.spawn("demo", "--port", desk.port)
        eventually(lambda: "Ctrl-C" in desk.output or demo.poll() is not None)
        assert desk.url in desk.output
        password, shop = re.search(r"Password +(\S+).*act on (\S+)", desk.output, re.S).groups()
        visitor = desk.visitor()
        visitor.sign_in("sample-admin", password)
        assert visitor.get("/static/agentdesk/desk.css").status_code == 200
        desk.tokens["admin"] = visitor.make_token()

        calls = [made for each in desk.list("/runs") for made in Run(desk, each["id"]).calls]
        endings = "succeeded failed invalid denied rejected expired cancelled unknown pending"
        assert {made["status"] for made in calls} == set(endings.split())
        assert {f"/runs/{made['run']}/" for made in calls} <= set(crawl(visitor))
        waiting = desk.list("/approvals", status="pending")
        (request,) = [each for each in waiting if each["tool"] == "delete_rows"]
        assert sessions(shop) == 20_000
        desk.decide(request, by="admin")
        answer = Run(desk, request["run"]).until("completed")["answer"]
        assert f"I deleted **{20_000 - sessions(shop)} rows**" in answer

        demo.terminate()
        assert (demo.wait(), Path(shop).exists()) == (0, False)
        assert "Traceback" not in desk.output


def sessions(shop):
    with closing(sqlite3.connect(shop)) as database:
        return database.execute("SELECT count(*) FROM sessions").fetchone()[0]
