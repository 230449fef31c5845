"""A Node.js application that has installed the TypeScript client, as its users do."""

import json
import subprocess
import uuid

from tests.harness.basics import PATIENCE_S, ROOT, node_program, program
from tests.harness.desk import environment

CLIENT = ROOT / "clients" / "typescript"
_PRELUDE = """
import { Desk } from "agentdesk-client";
const desk = new Desk();
const say = (...values) => console.log(JSON.stringify(values));
const caught = (promise) => promise.catch((error) => `${error.name}: ${error.message}`);
"""


class Application:
    """It finds the tests' other packages in the folder above its own."""

    def __init__(self, parent):
        node_program("tsc")
        (parent / "node_modules").symlink_to(ROOT / "tests" / "node" / "node_modules")
        self.folder = parent / "application"
        self.folder.mkdir()
        (self.folder / "package.json").write_text('{"type": "module"}')

    def npm(self, *arguments):
        options = ["--offline", "--ignore-scripts", "--no-audit", "--no-fund"]
        return self.check(program("npm"), *arguments, *options)

    def check(self, *command):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def start(self, desk, source, *arguments, prelude=_PRELUDE, **variables):
        """Run a module as the desk's `agent` account. It ends with the desk at the latest."""
        (file := self.folder / f"{uuid.uuid4().hex}.mjs").write_text(prelude + source)
        variables |= {"AGENTDESK_URL": desk.url, "AGENTDESK_TOKEN": desk.tokens["agent"]}
        process = Program(
            [program("node"), file, *arguments],
            env=environment(desk.home, **variables),
            stdout=subprocess.PIPE,
            text=True,
        )
        desk.enter_context(process)
        desk.callback(process.kill)
        return process


class Program(subprocess.Popen):
    def output(self):
        assert self.wait(PATIENCE_S) == 0
        return self.stdout.read()

    def said(self):
        """What it next passes to `say`."""
        return json.loads(self.stdout.readline())
