"""Generated input for the API: no 500, and nothing left hanging."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness.outside import call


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
    # The stream of a run that is still waiting would never end.
    endless = '[[operations]]\ninclude-path-regex = "/events$"\nenabled = false\n'
    (desk.home / "schemathesis.toml").write_text(endless + overrides)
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
