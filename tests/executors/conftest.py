from pathlib import Path

import pytest

from agentdesk.executors import mcp_pool

CASES = Path(__file__).parent / "cases"
CONFIRM = '[[rules]]\nname = "confirmed"\ntools = ["auto_*"]\nauto_confirm = true\n'


@pytest.fixture
def desk_with(blank_desk):
    """Call it with TOML and modules. Those in `cases/` are there, and L2 `auto_…` tools run."""

    def start(tables, **modules):
        cases = {path.stem: path.read_text() for path in CASES.glob("*.py")}
        rule = CONFIRM if "auto_" in tables else ""
        return blank_desk.declare(f"{tables}\n{rule}", **cases | modules).start()

    yield start
    mcp_pool.close_all()
