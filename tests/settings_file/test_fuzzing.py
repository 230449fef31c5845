"""Generated damage to a settings file."""

from hypothesis import given, settings
from hypothesis import strategies as st

from agentdesk.config import Config
from agentdesk.settings_file import reader
from agentdesk.settings_file.mistakes import BadSettings
from tests.harness.driver import STANDARD_HOME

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


@settings(max_examples=400)
@given(st.integers(0, len(LINES) - 1), st.sampled_from(VALUES), st.text(max_size=8))
def test_damaged_settings_are_read_or_refused_with_a_reason(at, value, junk):
    key, is_pair, _ = LINES[at].partition(" = ")
    text = "\n".join([*LINES[:at], f"{key} = {value}" if is_pair else junk, *LINES[at + 1 :]])
    try:
        assert reader.draft(text, Config()).tools
    except BadSettings as refusal:
        assert "\n  " in str(refusal)
