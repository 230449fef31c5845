"""Generated input for the API and the settings: no 500, and nothing left hanging."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentdesk.config import Config
from agentdesk.settings_file import read
from agentdesk.settings_file.mistakes import BadSettings
from tests.harness.driver import STANDARD_HOME
from tests.harness.outside import call

LINES = (
    (STANDARD_HOME / "agentdesk.toml")
    .read_text()
    .replace("$outside", "http://127.0.0.1:9")
    .splitlines()
)
VALUES = [
    "0",
    "-1",
    "1e400",
    "nan",
    "true",
    '""',
    '"{"',
    "[]",
    "[[]]",
    "{}",
    "{ a = 1 }",
    "2027-01-01",
    '["*"]',
    '"args.a.b("',
]


@pytest.mark.parametrize(("database", "phase"), [("postgres", "coverage"), ("sqlite", "fuzzing")])
def test_schemathesis_finds_no_server_error(own_desk, phase):
    desk = own_desk.start()
    run = desk.run(call("refund", amount=1))
    (request,) = run.pending()
    ids = {"runs": run.id, "approvals": request["id"], "calls": request["call"]}
    overrides = "".join(
        f'[[operations]]\ninclude-path-regex = "/{kind}/."\n'
        f'parameters = {{ id = "{id}", wait = 0 }}\n'
        for kind, id in ids.items()
    )
    (desk.home / "schemathesis.toml").write_text(overrides)
    options = f"--checks not_a_server_error --phases {phase}"
    options += " --max-examples 8 --seed 1 --request-timeout 30"
    program = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{desk.url}/api/v1/openapi.json",
    ]
    token = ["--header", f"Authorization: Bearer {desk.tokens['admin']}"]
    done = subprocess.run(
        [*program, *options.split(), *token], cwd=desk.home, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-4000:]


@settings(max_examples=400)
@given(st.integers(0, len(LINES) - 1), st.sampled_from(VALUES), st.text(max_size=8))
def test_damaged_settings_are_read_or_refused_with_a_reason(at, value, junk):
    key, is_pair, _ = LINES[at].partition(" = ")
    text = "\n".join([*LINES[:at], f"{key} = {value}" if is_pair else junk, *LINES[at + 1 :]])
    try:
        assert read.draft(text, Config()).tools
    except BadSettings as refusal:
        assert "\n  " in str(refusal)
