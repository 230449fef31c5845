"""A settings mistake names its key, and what would be valid."""

import pytest

from agentdesk.settings_file import reader
from agentdesk.settings_file.mistakes import BadSettings
from tests.harness.basics import ROOT

TOOL = '[tools.t]\nurl = "http://127.0.0.1:9/t"\n'
REFUND = '[tools.refund]\npython = "tools:refund"\n[[rules]]\nname = "r"\ndeny = "No."\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTDESK_HOME", str(tmp_path))
    (tmp_path / "tools.py").write_bytes((ROOT / "agentdesk/starter/tools.py").read_bytes())

    def load(content):
        path = tmp_path / "agentdesk.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return reader.load(path)

    return load


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[tools", ["not valid TOML", "end of document"]),
        ("a = 'é'".encode("latin-1"), ["UTF-8"]),
        ("[server]\r\nlease_s =\xa030", ["line 2, column 10", "NO-BREAK SPACE"]),
        ("[agents.a]\nsystem = “Hi”", ["line 2, column 10", "LEFT DOUBLE QUOTATION MARK"]),
        ("[tool.t]", ["tool: unknown key", "Did you mean tools?"]),
        (TOOL + "timeout = 3", ["tools.t.timeout: unknown key", "timeout_s"]),
        (TOOL + 'risk = "high"', ["tools.t.risk", "'L1', 'L2' or 'L3'"]),
        (TOOL + 'parameters.properties.a.type = "str"', ["properties.a.type", "string"]),
        (TOOL + 'parameters_file = "gone.json"', ["tools.t.parameters_file", "gone.json"]),
        (TOOL + 'check = "tools:may_refund"', ["tools.t.check", "needs order"]),
        ('[tools.t]\npython = "tools:gone"', ["tools.t.python", "gone"]),
        ("[models.m]\nmodel = 'x'", ["models.m.provider", "openai-chat"]),
        ("[agents.a]\nmodel = 'gone'", ["agents.a.model", "[models.gone]"]),
        (TOOL + "[agents.a]\ntools = ['u']", ["agents.a.tools", "Valid tools: t"]),
        (TOOL + "[[rules]]\nname = 'r'\nwhen = 'args.a >'\ndeny = 'x'", ["rules[0].when"]),
        (
            TOOL + "risk = 'L3'\n[[rules]]\nname = 'r'\nauto_confirm = true",
            ["rules.r.auto_confirm"],
        ),
        (TOOL + 'fallback = ["u"]', ["tools.t.fallback", "Valid tools: t"]),
        ('[tools.t]\nurl = "http://127.0.0.1:9/{id}"', ["tools.t.url", "{id} is no required"]),
        ('[tools.t]\nurl = "http://{host}/"', ["tools.t.url", "not in its host"]),
        ("[agents.a]\ntool_choice = 'any'", ["agents.a.tool_choice", "required"]),
        ("[mcp.m]\ncommand = ['no-such-program']", ["mcp.m: cannot list", "No such file"]),
        (REFUND + "when = 'args.amuont > 5'", ["rules.r.when", "Did you mean amount?"]),
        (REFUND + "when = 'arg.amount > 5'", ["rules.r.when", "Did you mean args?"]),
        (REFUND + "when = 'summ([1]) > 5'", ["rules.r.when", "Did you mean sum?"]),
        (REFUND + "tools = ['refnud']", ["rules.r.tools", "Did you mean refund?"]),
        ("[notify.n]\nwebhook = 'http://127.0.0.1:9'", ["notify.n", "secret_env"]),
        ("[sso]\nisuer = 'x'", ["sso.isuer", "Did you mean issuer?"]),
        ("[mcp.m]", ["mcp.m: give either command or url"]),
        ("[server]\nlease_s = 0\n[agents.a]\nmodel = 'x'\nsystem = 1", ["3 mistakes"]),
    ],
)
def test_mistakes(load, text, words):
    with pytest.raises(BadSettings) as refusal:
        load(text)
    for word in words:
        assert word in str(refusal.value)


def test_a_secret_in_the_wrong_place_is_not_repeated(load):
    with pytest.raises(BadSettings, match="api_key_env") as refusal:
        load("[models.m]\nprovider = 'openai-chat'\nmodel = 'x'\napi_key_env = 'sk-123'")
    assert "sk-123" not in str(refusal.value)


def test_a_file_saved_on_windows_reads_like_a_clean_one(load):
    clean = (ROOT / "agentdesk/starter/agentdesk.toml").read_text()
    assert load("\ufeff\r\n" + clean.replace("\n", "\r\n") + "\r\n\r\n") == load(clean)


def test_an_empty_prompt_file_is_warned_of(load, tmp_path):
    settings, prompt = '[agents.a]\nsystem_file = "prompt.md"', tmp_path / "prompt.md"
    prompt.write_text("\n")
    assert load(settings).warnings == ("agents.a.system_file: prompt.md is empty.",)
    prompt.write_text("Be brief.")
    assert load(settings).warnings == ()


def test_a_function_describes_itself(load):
    tool = load('[tools.refund]\npython = "tools:refund"').config.tools["refund"]
    assert tool.description == "Refund part or all of an order. This moves money."
    assert tool.parameters["required"] == ["order", "amount"]
    amount = {"type": "number", "description": "How much to refund, in dollars."}
    assert tool.parameters["properties"]["amount"] == amount
