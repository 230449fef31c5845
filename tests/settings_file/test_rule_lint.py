"""What `check` says about conditions and groups."""

import pytest
from click.testing import CliRunner

from agentdesk.cli import main

TOOLS = """
[tools.refund]
parameters.properties = { amount = { type = "number" } }
[tools.mail]
parameters.properties = { to = { type = "string" } }
"""
OPEN = "[tools.note]\nparameters = { properties = { text = {} }, additionalProperties = true }\n"
PATTERNED = "[tools.tag]\nparameters = { properties.id = {}, patternProperties.'^x_' = {} }\n"
ELSEWHERE = "[agents.coder]\ntools = ['*']\nundeclared_tools = true\n"


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTDESK_HOME", str(tmp_path))
    monkeypatch.delenv("DATABASE_URL", raising=False)

    def run(when, more="", tools="refund"):
        rule = f'[[rules]]\nname = "r"\ntools = ["{tools}"]\nwhen = "{when}"\ngroups = ["ops"]\n'
        (tmp_path / "agentdesk.toml").write_text(TOOLS + more + rule)
        return CliRunner().invoke(main, ["check"])

    return run


@pytest.mark.parametrize(
    ("when", "more", "words"),
    [
        ("sum(calls.map(c, c.args.amuont)) > 5", "", "no amuont. Did you mean amount?"),
        ("calls.exists(x, x.args['amuont'] > 5)", "", "no amuont"),
        ("calls[0].args.amuont > 5", "", "no amuont"),
        ("calls.map(c, c.args).exists(a, has(a.amuont))", "", "no amuont"),
        ("sum(calls.filter(c, c.tool == 'refund').map(d, d.args.amuont)) > 5", OPEN, "no amuont"),
        ("calls.exists(c, c.tool == tool && c.args.to == 'a')", OPEN, "no to"),
        ("calls.all(c, c.tool != 'mail' || c.args.amount < 5)", OPEN, "no amount"),
        ("calls.exists(c, c.args.idd == 1 && c.tool in ['tag', 'mail'])", PATTERNED, "no idd"),
        ("calls.exists(c, c.stauts == 'failed')", "", "Did you mean status?"),
        ("calls.tool == 'mail'", "", "calls is a list"),
        ("user.name == 'operator'", "", "user is a string"),
        ("calls.exists(c, true) && c.tool == 'mail'", "", "there is no c."),
        ("cdw == '/'", "", "Did you mean cwd?"),
        ("user.lower() == 'a'", "", "there is no lower()"),
        ("user.matches('(?!a)')", "", "the pattern (?!a) is not valid"),
        ("timestamp(0).getHours('Europe/Pariss') > 1", "", "no time zone Europe/Pariss"),
        ("args.amount >", "", "(line 1, column 14)"),
        ("", "", "not valid CEL"),
        ("args == Refund{amount: 1}", "", "not valid CEL"),
    ],
)
def test_a_mistake_is_named(check, when, more, words):
    result = check(when, more)
    assert (result.exit_code, words in result.stderr) == (1, True), result.output


@pytest.mark.parametrize(
    ("when", "more", "tools"),
    [
        ("calls.exists(c, c.args.to == 'args.nonesuch')", "", "refund"),
        ("calls.exists(c, c.tool == 'refund' || c.args.to == 'a')", "", "refund"),
        ("calls.exists(c, c.tool != 'refund' && c.args.to == 'a')", "", "refund"),
        ("[{'args': {'z': 1}}].exists(c, c.args.z == 1)", "", "refund"),
        ("args.urgency > 1", OPEN, "note"),
        ("args.x_colour == 'red'", PATTERNED, "tag"),
        ("calls.exists(c, c.args.urgency > 1)", OPEN, "refund"),
        ("calls.exists(c, c.tool == 'Bash' && c.args.script == 'ls')", ELSEWHERE, "refund"),
        ("has(args.script) && cwd != context.cwd", ELSEWHERE, "*"),
        ("max(args.amount, 1) > min([2, 3]) && type(user) == string", "", "refund"),
    ],
)
def test_what_may_be_meant_passes_without_a_word(check, when, more, tools):
    result = check(when, more, tools)
    assert (result.exit_code, "Warning: rules" in result.output) == (0, False), result.output


def test_a_near_miss_that_an_open_schema_allows_gets_a_warning(check):
    result = check("calls.exists(c, c.args.amuont > 1)", OPEN)
    assert (result.exit_code, "Did you mean amount?" in result.stdout) == (0, True)


def test_check_makes_no_database(check, tmp_path):
    assert check("true").exit_code == 0
    assert [path.name for path in tmp_path.iterdir()] == ["agentdesk.toml"]


def test_a_group_without_members_gets_a_warning(desk, monkeypatch):
    for name, value in desk.variables.items():
        monkeypatch.setenv(name, value)
    assert "has no members" not in desk.command("check").stdout
    desk.edit_settings('groups = ["finance"]', 'groups = ["fiannce"]\nescalate_to = ["finance"]')
    assert "the group fiannce has no members. Did you mean finance?" in desk.command("check").stdout

    desk.command("user", "change", "finance-approver", "--role", "viewer")
    checked = desk.command("check")
    assert "escalate_to: the group finance has no members who may approve." in checked.stdout
    assert checked.returncode == 0


def test_a_team_without_members_gets_a_warning_though_no_rule_names_a_group(desk, monkeypatch):
    for name, value in desk.variables.items():
        monkeypatch.setenv(name, value)
    desk.replace_settings('[agents.payroll]\ngroups = ["fiannce"]\n')
    assert "agents.payroll.groups: the group fiannce has no members" in desk.command("check").stdout
