"""The manual's examples that take a new home or a server."""

import re
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.harness.basics import ROOT, eventually
from tests.harness.desk import command
from tests.harness.manual import PAGES, blocks, pasted


def test_the_readme_s_first_tool(tmp_path):
    (tmp_path / ".venv").symlink_to(sys.prefix)
    pasted("README.md", "agentdesk init", tmp_path, HOME=str(tmp_path))
    home = tmp_path / "my-desk"
    for name, language in (("tools.py", "python"), ("agentdesk.toml", "toml")):
        with (home / name).open("a") as file:
            file.write("\n" + blocks(language, PAGES[ROOT / "README.md"])[0])
    assert re.search("close_account +L3", command(home, "check").stdout)
    assert command(home, "token", "create", "admin").returncode == 0


def test_the_first_account_of_a_new_desk(tmp_path):
    pasted("docs/operating.md", "user add", tmp_path)
    assert command(tmp_path, "token", "create", "admin").returncode == 0


def test_deploying_on_postgresql(servers, tmp_path):
    ours = servers().new_environment()
    addresses = {
        "postgresql://desk:PASSWORD@db.example.com/desk": shlex.quote(ours["DATABASE_URL"]),
        "redis://redis.example.com:6379/0": shlex.quote(ours["REDIS_URL"]),
    }
    made = pasted("docs/deploying.md", "DATABASE_URL", tmp_path, addresses, OPENAI_API_KEY="none")
    assert command(tmp_path, "token", "create", "admin", **made).returncode == 0
    assert not list(tmp_path.rglob("*.sqlite3"))


def test_the_python_client_s_example(open_desk, monkeypatch):
    page = PAGES[ROOT / "docs/integrations.md"]
    with open_desk("sqlite", blocks("toml", page)[0]) as desk, ThreadPoolExecutor() as pool:
        monkeypatch.setenv("AGENTDESK_URL", desk.start().url)
        monkeypatch.setenv("AGENTDESK_TOKEN", desk.tokens["agent"])
        exec(blocks("python", page)[0], names := {})
        result = pool.submit(names["refund"], "A1", 5)
        desk.decide(eventually(lambda: desk.list("/approvals"))[0])
        assert result.result() == "Refunded 5 for A1."
