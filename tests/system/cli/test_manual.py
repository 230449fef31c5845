"""The manual's examples that take a new home or a server."""

import re
from concurrent.futures import ThreadPoolExecutor

from tests.harness.basics import ROOT, eventually
from tests.harness.desk import command
from tests.harness.manual import PAGES, blocks


def test_the_readme_s_first_tool(tmp_path):
    readme = PAGES[ROOT / "README.md"]
    assert command(tmp_path, "init").returncode == 0
    for name, language in (("tools.py", "python"), ("agentdesk.toml", "toml")):
        with (tmp_path / name).open("a") as file:
            file.write("\n" + blocks(language, readme)[0])
    assert re.search("close_account +L3", command(tmp_path, "check").stdout)


def test_the_python_client_s_example(open_desk, monkeypatch):
    page = PAGES[ROOT / "docs/integrations.md"]
    with open_desk("sqlite", blocks("toml", page)[0]) as desk, ThreadPoolExecutor() as pool:
        monkeypatch.setenv("AGENTDESK_URL", desk.start().url)
        monkeypatch.setenv("AGENTDESK_TOKEN", desk.tokens["agent"])
        exec(blocks("python", page)[0], names := {})
        result = pool.submit(names["refund"], "A1", 5)
        desk.decide(eventually(lambda: desk.list("/approvals"))[0])
        assert result.result() == "Refunded 5 for A1."
