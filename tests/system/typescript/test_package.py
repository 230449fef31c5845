"""The TypeScript client as a package: it installs without a build, and its types hold."""

import json
import shutil
import tomllib

import pytest

from tests.harness.basics import ROOT, node_program, program
from tests.harness.node import CLIENT, Application

STRICT = ["--noEmit", "--strict", "--checkJs", "--module", "nodenext", "--types", "node"]


def test_its_source_keeps_to_its_types_and_passes_its_own_tests(tmp_path):
    application = Application(tmp_path)
    application.check(node_program("tsc"), "--project", CLIENT)
    application.check(program("node"), "--test", ROOT / "tests/node/typescript.test.js")
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert json.loads((CLIENT / "package.json").read_text())["version"] == version


@pytest.mark.parametrize("packed", [False, True], ids=["folder", "archive"])
def test_it_installs_alone_with_its_types(tmp_path, packed):
    application = Application(tmp_path)
    application.npm("install", f"./{application.npm('pack', CLIENT).strip()}" if packed else CLIENT)
    installed = [path.name for path in (application.folder / "node_modules").glob("[!.]*")]
    assert installed == ["agentdesk-client"]

    names = "console.log(...Object.keys(await import('agentdesk-client')))"
    exported = application.check(program("node"), "--input-type=module", "--eval", names)
    assert exported.split() == ["Desk", "DeskError", "Pending", "Refused", "Unreachable"]
    users = [ROOT / "tests/node/consumer.ts", ROOT / "examples/with_vercel_ai.mjs"]
    copies = [shutil.copy(user, application.folder) for user in users]
    application.check(node_program("tsc"), *STRICT, "--skipLibCheck", *copies)
