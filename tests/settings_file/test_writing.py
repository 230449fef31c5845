"""The settings as the desk writes them out: as TOML to paste, and as changes on the audit log."""

import tomllib

from agentdesk.config import Adviser, Config
from agentdesk.settings_file import changes, writer
from approvals.policy import Rule


def test_written_tables_read_back_as_they_were():
    text = 'A "quote", a \\, a\nline, \0, \x7f and \U0001f600'
    rules = [Rule(name="a", deny=text), Rule(name="b", groups=["ops"], passkey=True, expires_s=0.5)]
    draft = Adviser(model="judge", instructions=text)
    written = writer.rules(rules) + writer.adviser("policy", draft)
    assert Config(**tomllib.loads(written)) == Config(rules=rules, advisers={"policy": draft})


def test_a_mask_beside_patterns_is_one_change_and_quotes_no_pattern():
    patterns = {"patterns": {"project": "Bluebird"}}
    old, new = ({"config": {"privacy": patterns | more}} for more in ({}, {"mask": ["card"]}))
    assert changes.between(old, new) == {"privacy.mask": [None, ["card"]]}
    assert "Bluebird" not in str(changes.between({}, old))
