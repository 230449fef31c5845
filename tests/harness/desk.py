"""A desk as real processes, driven only through its command line, API and pages."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx2

from tests.harness.basics import PATIENCE_S, ROOT, eventually, free_port, listening
from tests.harness.driver import SECRETS, STANDARD_HOME, Driver
from tests.harness.processes import Process

_CLIENT = {"timeout": 2 * PATIENCE_S, "verify": httpx2.create_ssl_context()}  # slow to make


def environment(home, **more):
    ours = ("AGENTDESK_", "DATABASE_URL", "REDIS_URL", "OPENAI_", "PYTHONDONTWRITEBYTECODE")
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
    return inherited | SECRETS | {"AGENTDESK_HOME": str(home)} | more


def command(home, *arguments, input="", **variables):
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        streams[0].write_text(input)
        arguments = list(map(str, arguments))
        process = Process(arguments, folder, environment(home, **variables), streams)
        try:
            status = process.wait(3 * PATIENCE_S)
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, status, *map(Path.read_text, streams[1:]))


class Template:
    """A migrated database with accounts, which is quicker to copy than to make."""

    def __init__(self, home, servers):
        self.home, self.servers = home, servers
        self.variables = servers.new_environment() if servers else {}
        program = [sys.executable, "-m", "tests.harness.accounts"]
        made = subprocess.check_output(program, cwd=ROOT, env=environment(home, **self.variables))
        self.tokens, self.cookies = json.loads(made)

    def furnish(self, desk, outside, settings=None):
        desk.outside, desk.tokens, desk.cookies = outside, self.tokens, self.cookies
        if self.servers:
            desk.variables = self.servers.new_environment(like=self.variables)
        for source in (self.home, STANDARD_HOME):
            shutil.copytree(source, desk.home, dirs_exist_ok=True)
        settings = settings or desk.settings_file.read_text()
        desk.settings_file.write_text(settings.replace("$outside", outside.url))


class Desk(Driver):
    def __init__(self, home):
        self.port = free_port()
        super().__init__(home, f"http://127.0.0.1:{self.port}", _CLIENT)
        self.program = None
        self.secrets = {}  # more for its environment
        self.log = self.enter_context((home / "log").open("a+"))
        self.processes = []
        self.callback(self.kill)

    def eventually(self, look, what="the condition"):
        return eventually(look, what)

    def rested(self, path):
        run = self.get(path, wait=1, status="running")
        return run["status"] not in ("queued", "running") and run

    def start(self):
        self.web = self.spawn("serve", "--port", self.port)
        self.worker = self.web if self.embedded else self.spawn("worker")
        eventually(lambda: listening(self.port) or self.web.poll() is not None, "the server")
        assert self.web.poll() is None, self.output
        eventually(lambda: self.http.get("/healthz").status_code == 200, "readiness")
        return self

    def spawn(self, *arguments):
        """Set `program` to run another installation than this checkout."""
        arguments, variables = (
            list(map(str, arguments)),
            environment(self.home, **self.variables, **self.secrets),
        )
        if self.program:
            output = {"stdout": self.log, "stderr": self.log}
            process = subprocess.Popen(
                [*self.program, *arguments], cwd=self.home, env=variables, **output
            )
        else:
            process = Process(arguments, self.home, variables, [os.devnull, *[self.log.name] * 2])
        self.processes.append(process)
        return process

    def kill(self):
        while self.processes:
            process = self.processes.pop()
            process.send_signal(signal.SIGKILL)
            process.wait()

    def command(self, *arguments, **options):
        return command(self.home, *arguments, **options, **self.variables)

    @property
    def output(self):
        return (self.home / "log").read_text()
