"""Waiting, ports, and what a machine may lack."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PATIENCE_S = 60


def eventually(look, what="the condition"):
    """The first true value of `look()`. The limit only keeps a broken test from hanging."""
    began = time.monotonic()
    while not (value := look()):
        waited = time.monotonic() - began
        assert waited < PATIENCE_S, f"gave up waiting for {what}"
        time.sleep(min(0.03 + waited / 6, 0.25))  # looking takes time from what is awaited
    return value


def only_on(database):
    """For a slow test whose subject is the same on both databases, or exists on only one."""
    return pytest.mark.parametrize("database", [database])


def free_port():
    """A port that the kernel offers to nobody else for a minute, though a server may take it.

    Tests run side by side, and a desk takes seconds to start. Closing a connection from the port's
    own end leaves it in TIME_WAIT meanwhile, so that two tests never talk to one desk.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(address := listener.getsockname()):
            listener.accept()[0].close()
        return address[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def program(*names, folders=()):
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    for name in names:
        if found := shutil.which(name, path=path):
            return found
    return _lacking(f"{names[0]} is not installed")


def shared_data(name):
    """Public data sets are kept beside the checkout, not in it."""
    path = ROOT.parent / "shared" / "data" / name
    return path if path.exists() else _lacking(f"../shared/data/{name} is absent")


def _lacking(reason):
    """CI must run every test, so there a skip would hide a broken set-up."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def is_alive(pid):
    status = Path(f"/proc/{pid}/stat")
    try:
        os.kill(pid, 0)
        return not (status.exists() and status.read_text().rpartition(") ")[2].startswith("Z"))
    except (ProcessLookupError, FileNotFoundError):
        return False


def node_program(name):
    """`make test` installs these where there is npm."""
    program("node")
    return program(name, folders=[ROOT / "tests" / "node" / "node_modules" / ".bin"])


def node_script(source, needs):
    """What a module of JavaScript prints. It imports the package that it `needs`."""
    folder = ROOT / "tests" / "node"
    if not (folder / "node_modules" / needs).exists():
        _lacking(f"{needs} is not installed")
    command = [program("node"), "--input-type=module", "--eval", source]
    return subprocess.check_output(command, cwd=folder)
