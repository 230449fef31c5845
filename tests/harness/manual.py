"""The manual's pages, and a reader who does what a guide says and checks what it promises."""

import json
import os
import re
import shlex
import subprocess
import sys
from functools import reduce
from pathlib import Path
from string import Template
from unittest import mock

from tests.harness.basics import ROOT, program
from tests.harness.desk import environment

PAGES = {p: p.read_text() for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))}
MANUAL = "\n".join(PAGES.values())
_HEADING_OR_BLOCK = re.compile(r"^#+ ([^\n]*)|^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(language, text=MANUAL):
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


def pasted(page, words, folder, replacing=None, **variables):
    """Give the page's `sh` block with those words to a real shell. Return the variables it sets.

    `replacing` maps the page's made-up addresses to the test's own. `agentdesk serve` would never
    return, so that line is left out, and a test that needs the server starts it afterwards.
    """
    (script,) = [each for each in blocks("sh", PAGES[ROOT / page]) if words in each]
    for old, new in ({"agentdesk serve": ":"} | (replacing or {})).items():
        script = script.replace(old, new)
    before = environment(folder, **variables)
    before["PATH"] = f"{Path(sys.executable).parent}:{before['PATH']}"
    del before["AGENTDESK_HOME"]
    shell = [program("bash"), "-e", "-c", f"{{\n{script}}} >&2; env -0"]
    ran = subprocess.run(shell, cwd=folder, env=before, input="", capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    after = dict(each.split("=", 1) for each in ran.stdout.split("\0") if each)
    return {name: after[name] for name in re.findall(r"^export (\w+)", script, re.MULTILINE)}


class Guide:
    """Follows one page of `docs/` on an in-process desk, in the current folder.

    A block that begins with the comment `# Add to FILE` is added to that file in the desk's home.
    In a `console` block, each `$ ` line is run, and must print the lines below it, in which `…`
    stands for any text. A command must succeed unless `echo $?` follows it. The shell knows
    `agentdesk`, `curl`, `echo`, `NAME=value`, `$(…)`, `> file`, and `| jq -r` with plain paths.
    """

    def __init__(self, desk, name):
        self.desk, self.variables, self.status = desk, dict(os.environ), 0
        self._exported = {}
        self._ahead = _HEADING_OR_BLOCK.findall(PAGES[ROOT / "docs" / name])

    def follow(self, until=None):
        """Go on to that heading, so that a test can do there what people do on the pages."""
        while self._ahead:
            heading, language, text = self._ahead.pop(0)
            if heading == until:
                return self
            if language == "console":
                self._type(text)
            elif target := re.match(r"# Add to (\S+)\n", text):
                with (self.desk.home / target[1]).open("a") as file:
                    file.write("\n" + text)
        assert until is None, f"the guide has no further heading {until!r}"
        return self

    def _type(self, block):
        entries = re.split(r"^\$ ", re.sub(r" \\\n +", " ", block), flags=re.MULTILINE)[1:]
        for entry, following in zip(entries, [*entries[1:], ""], strict=True):
            line, _, promised = entry.partition("\n")
            printed, complaints = self._run(line)
            shown = f"$ {line}\n{complaints}{printed}"
            assert self.status == 0 or following.startswith("echo $?"), shown
            pattern = re.escape(promised.strip()).replace("…\\\n", "…").replace("…", ".*")
            screens = (printed + complaints, complaints + printed)
            assert any(re.fullmatch(pattern, each.strip(), re.DOTALL) for each in screens), shown

    def _run(self, line):
        """What the line writes to standard output, and what to standard error."""
        line = re.sub(r"\$\((.*)\)", lambda inner: self._output_of(inner[1]), line)
        if assignment := re.fullmatch(r"(export )?(\w+)=(.*)", line):
            export, name, value = assignment.groups()
            self.variables[name] = self._output_of(f"echo {value}")
            if export:
                self._exported[name] = self.variables[name]
            return "", ""
        if redirection := re.fullmatch(r"(.*) > ([\w./-]+)", line):
            printed, complaints = self._run(redirection[1])
            Path(redirection[2]).write_text(printed)
            return "", complaints
        if pipe := re.fullmatch(r"(.*) \| jq -r '?([^']*)'?", line):
            printed, complaints = self._run(pipe[1])
            return "".join(_pick(printed, path) + "\n" for path in pipe[2].split(",")), complaints
        words = shlex.split(line.replace("$?", str(self.status)), comments=True)
        name, *arguments = (Template(word).safe_substitute(self.variables) for word in words)
        programs = {"agentdesk": self._agentdesk, "curl": self._curl, "echo": self._echo}
        return programs[name](arguments)

    def _output_of(self, line):
        printed, complaints = self._run(line)
        assert self.status == 0, complaints
        return printed.strip()

    def _agentdesk(self, arguments):
        with mock.patch.dict(os.environ, self._exported):
            ran = self.desk.command(*arguments)
        self.status = int(ran.returncode)
        return ran.stdout, ran.stderr

    def _curl(self, arguments):
        """It takes `-s`, the address, and then any of `-H`, `-X` and `--json`."""
        url, *rest = (each for each in arguments if each != "-s")
        assert url.startswith(self.desk.url + "/"), url
        options = list(zip(rest[::2], rest[1::2], strict=True))
        headers = dict(value.split(": ", 1) for flag, value in options if flag == "-H")
        if body := dict(options).get("--json"):
            headers["Content-Type"] = "application/json"
        method = dict(options).get("-X", "POST" if body else "GET")
        self.desk.work()  # A real desk works while its user reads and types.
        answer = self.desk.http.request(method, url, content=body, headers=headers)
        self.desk.work()
        self.status = 0
        return answer.text, ""

    def _echo(self, arguments):
        self.status = 0
        return " ".join(arguments) + "\n", ""


def _pick(document, path):
    keys = [int(key) if key.isdigit() else key for key in re.findall(r"\w+", path)]
    try:
        value = reduce(lambda inside, key: inside[key], keys, json.loads(document))
    except LookupError as error:
        raise AssertionError(f"there is no {path} in {document}") from error
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
