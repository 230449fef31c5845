"""The sample rules for Claude Code let only plain reads in the project through."""

from tests.harness.basics import ROOT

SAMPLE = (ROOT / "examples/claude-code/agentdesk.toml").read_text()
CHAINED = ["ls; rm x", "ls && rm x", "ls | sh", "ls $(rm x)", "ls `rm x`", "ls\nrm x", "ls > x"]
ASTRAY = ["ls\n", "git diff --output=x", "cat .ENV", "cat /etc/passwd", "ls ../x", "lsof"]
CASES = [
    *(("Bash", {"command": text}, "/p", "L3") for text in CHAINED + ASTRAY),
    *(("Bash", {"command": "cat config"}, cwd, "L1") for cwd in ("/p", "/p/src")),
    *(("Bash", {"command": "cat config"}, cwd, "L3") for cwd in ("/", "/p2", "/p/.git")),
    *(("Read", {"file_path": path}, "/p", "L3") for path in ("/p2/a", "/p/../x", "/p/.env")),
    *(("Read", {"file_path": "/p/a.py"}, cwd, "L1") for cwd in ("/p", "/etc")),
    ("Read", {"file_path": "passwd"}, "/etc", "L3"),
    ("Write", {"file_path": "hosts"}, "/etc", "L3"),
    ("Grep", {"pattern": "key"}, "/root", "L3"),
    ("Glob", {"pattern": "**/*.py"}, "/p", "L1"),
    ("Glob", {"pattern": "/etc/*"}, "/p", "L3"),
]


def test_the_risk_of_each_call(blank_desk):
    blank_desk.settings_file.write_text(SAMPLE.replace("claude-code", "support"))
    desk = blank_desk.start()
    for tool, arguments, cwd, risk in CASES:
        body = {"tool": tool, "arguments": arguments, "cwd": cwd, "context": {"cwd": "/p"}}
        assert desk.api("POST", "/calls", body, by="agent").json()["risk"] == risk, body
