"""A key either works where it is written, or is refused."""

import pytest

from agentdesk.settings_file import reader
from agentdesk.settings_file.mistakes import BadSettings

URL = "'http://127.0.0.1:9/a'"


@pytest.mark.parametrize(
    ("table", "key"),
    [
        *(("agents.a", key) for key in ("max_tokens = 9", "max_cost = 1", "max_steps = 20")),
        *(("agents.a", key) for key in ("tool_choice = 'none'", "answer_schema = {}")),
        *(("tools.t", key) for key in ("retries = 1", "idempotent = true", "inferred = true")),
        *(("tools.t", key) for key in ("method = 'POST'", "check_method = 'GET'")),
        ("tools.t", "headers_env = { Authorization = 'TOKEN' }"),
        ("models.m", f"base_url = {URL}\nprovider = 'scripted'"),
        ("mcp.s", "headers_env = { A = 'B' }\ncommand = ['false']"),
        ("notify.n", f"per_minute = 1\nwebhook = {URL}\nsecret_env = 'S'"),
        ("audit", "checkpoint_every_s = 60"),
    ],
)
def test_a_key_that_would_do_nothing_is_refused(tmp_path, table, key):
    (path := tmp_path / "agentdesk.toml").write_text(f"[{table}]\n{key}")
    with pytest.raises(BadSettings, match=f"{table}.{key.split()[0]}: does nothing here"):
        reader.load(path)
