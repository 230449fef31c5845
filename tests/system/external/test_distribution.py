"""`agentdesk-client`, really installed: alone, and beside the server's package."""

import json
import os
import subprocess
import sys

import pytest

from tests.harness.basics import ROOT
from tests.harness.desk import environment
from tests.system.cli.test_installing import UV, clone, run

LOCKED = ["--constraint", ROOT / "requirements.lock"]
USE = "from agentdesk.client import Desk; print(Desk().gated(name='look')(lambda: 'found')())"


class Environment:
    def __init__(self, folder, desk):
        self.folder, self.bin = folder, folder / ".venv" / "bin"
        access = {"AGENTDESK_URL": desk.url, "AGENTDESK_TOKEN": desk.tokens["agent"]}
        self.variables = environment(folder, XDG_CACHE_HOME=str(folder), **access)
        run(UV, "venv", "--python", sys.executable, folder=folder)

    def uv(self, *arguments):
        return run(UV, "pip", *arguments, "--python", ".venv", folder=self.folder)

    def pip(self, *arguments):
        pip = [sys.executable, "-m", "pip", "--python", self.bin / "python"]
        return run(*pip, *arguments, folder=self.folder)

    def output(self, name, *arguments, input="", **more):
        options = {"cwd": self.folder, "env": self.variables | more, "text": True}
        return subprocess.check_output([self.bin / name, *arguments], input=input, **options)

    def works(self, command):
        event = {"hook_event_name": "PreToolUse", "session_id": "s"}
        event |= {"tool_name": "look", "tool_input": {}}
        hooked = self.output(command, "hook", "claude-code", input=json.dumps(event))
        return '"allow"' in hooked and self.output("python", "-c", USE) == "found\n"


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return clone(tmp_path_factory.mktemp("checkout"))


@pytest.fixture(scope="module")
def wheels(checkout, tmp_path_factory):
    """The client's wheel, and the server's."""
    folder = tmp_path_factory.mktemp("wheels")
    for source in (checkout / "clients/python", checkout):
        run(UV, "build", "--wheel", "--out-dir", folder, source, folder=folder)
    return sorted(folder.glob("*.whl"))


@pytest.fixture
def place(tmp_path, desk):
    return Environment(tmp_path, desk)


def test_from_a_git_url_it_is_small_and_typed_and_has_nothing_of_the_server(place, checkout):
    place.uv("install", *LOCKED, f"git+{checkout.as_uri()}#subdirectory=clients/python")
    # An ordinary environment also has pip and setuptools, which makes 15.
    assert len(json.loads(place.uv("list", "--format", "json"))) <= 13
    assert place.works("agentdesk-client")
    look = "import agentdesk, pkgutil\n"
    look += "print([each.name for each in pkgutil.iter_modules(agentdesk.__path__)])"
    assert place.output("python", "-c", look) == "['client']\n"

    typed = "from agentdesk.client import Desk\nreveal_type(Desk().notes())"
    mypy = [sys.executable, "-m", "mypy", "--python-executable", place.bin / "python"]
    assert "list[str]" in run(*mypy, "-c", typed, folder=place.folder).replace("builtins.", "")


def test_pip_installs_it_from_a_path_even_into_a_plain_folder(place, checkout):
    place.uv("install", *LOCKED, "--requirements", checkout / "clients/python/pyproject.toml")
    place.pip("install", "--no-deps", "--target", "bundle", checkout / "clients/python")
    assert place.output("python", "-c", USE, PYTHONPATH="bundle") == "found\n"


@pytest.mark.parametrize("editable", [False, True], ids=["wheel", "editable"])
def test_it_and_the_servers_package_leave_each_other_whole(place, checkout, wheels, editable):
    client, server = wheels[:1], ["--editable", checkout] if editable else wheels[1:]
    place.uv("install", *LOCKED, *client)
    place.uv("install", "--no-deps", *server)
    assert place.works("agentdesk") and place.works("agentdesk-client")
    place.pip("uninstall", "--yes", "agentdesk-client")
    assert place.works("agentdesk")
    place.uv("install", *client)
    assert place.works("agentdesk") and place.works("agentdesk-client")
    place.pip("uninstall", "--yes", "agentdesk-server")
    assert place.works("agentdesk-client") and not os.path.lexists(place.bin / "agentdesk")
