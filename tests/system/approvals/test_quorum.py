"""No L3 call ever starts without its quorum on the digest that runs."""

import subprocess
import sys
from pathlib import Path

from tests.harness.desk import environment

SETTINGS = """
[models.m]
provider = "scripted"
scenes = [{ when = '(?P<n>.+)', turns = [{ calls = [{ tool = "pay", arguments.amount = "$n" }] }] }]
[agents.payer]
model = "m"
tools = ["pay"]
[tools.pay]
python = "tools:pay"
"""


def test_decisions_edits_expiry_rule_changes_and_cancellation_in_any_order(open_desk):
    with open_desk("sqlite", SETTINGS) as desk:
        variables = environment(desk.home, DJANGO_SETTINGS_MODULE="agentdesk.settings")
        machine = Path(__file__).with_name("quorum_machine.py")
        subprocess.run([sys.executable, machine], cwd=desk.home, env=variables, check=True)
        assert " 0 exceptions" in desk.command("audit", "reconcile").stdout
