"""Python tools get what was approved, and the record gets what they answered."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.harness.outside import call

FORKS = (Path(__file__).parent / "cases" / "forking_tools.py").read_text()


class Bank(BaseHTTPRequestHandler):
    """It keeps its connections open, as real services do."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.paid.append(json.loads(body)["invoice"])
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


@pytest.fixture
def bank():
    with ThreadingHTTPServer(("127.0.0.1", 0), Bank) as server:
        server.paid, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def tools(module, risk="L1", **names):
    """Each tool's name, with its function and any further keys."""
    return "".join(
        f'[tools.{name}]\nrisk = "{risk}"\npython = "{module}:{function}"\n{more}\n'
        for name, declared in names.items()
        for function, _, more in [declared.partition("\n")]
    )


def results_of(run):
    run.until("completed")
    return [made["result"] for made in run.calls]


@pytest.mark.parametrize("ending", ["sys.exit(0)", "return 'the fork'", "raise OSError"])
def test_after_a_fork_each_call_gets_its_own_answer(desk_with, ending):
    desk = desk_with(
        tools("forks", dump="dump", balance="balance"),
        forks=FORKS.replace("sys.exit(0)", ending),
    )
    assert results_of(desk.run(call("dump", name="db"))) == ["dumped db"]
    for name in "ABC":
        assert results_of(desk.run(call("balance", customer=name))) == [f"balance of {name}"]


def test_the_answer_to_another_order_is_no_answer(desk_with):
    stray = """
import os
def stray():
    for descriptor in range(3, 10):
        try:
            os.write(descriptor, b'0123 {"result": "not yours"}\\n')
        except OSError:
            pass
"""
    desk = desk_with(tools("strays", "L2", auto_stray="stray"), strays=stray)
    run = desk.run(call("auto_stray"))
    run.until("waiting")
    assert run.statuses == ["unknown"]
    assert results_of(desk.run(call("echo", value=1)))[0]["value"] == 1


def test_a_time_out_in_a_task_group_is_unknown_and_an_error_there_is_heard(desk_with):
    desk = desk_with(
        tools(
            "task_group_tool",
            "L2",
            auto_charge='charge\nfallback = ["auto_post"]',
            auto_decline="decline",
            auto_post="charge_by_post",
        )
    )
    charged, declined = desk.run(call("auto_charge")), desk.run(call("auto_decline"))
    charged.until("waiting")
    assert (charged.statuses, (desk.home / "charges.txt").read_text()) == (["unknown"], "charged\n")
    declined.until("completed")
    assert declined.script.heard[0]["error"]["message"] == "ValueError: card expired in March"


def test_a_modules_async_client_serves_every_call(desk_with, monkeypatch, bank):
    monkeypatch.setenv("BANK_URL", bank.url)
    desk = desk_with(tools("async_client_tool", "L3", pay="pay"))
    for invoice in range(8):
        run = desk.run(call("pay", invoice=invoice)).approve()
        assert results_of(run) == [{"invoice": invoice}]
    assert bank.paid == list(range(8))


def test_rows_generators_and_frames_are_recorded_whole(desk_with):
    names = ["customers", "stages", "orders", "summary"]
    desk = desk_with(tools("odd_results_tools", **{name: name for name in names}))
    customers, stages, orders, summary = results_of(desk.run([call(name) for name in names]))
    assert (customers, stages) == ([{"id": 1, "name": "Corner Shop"}], ["first", "second"])
    assert orders == [{"order": f"B{n}", "total": n} for n in range(100)]
    assert json.dumps(summary) == '{"count": 3, "overdue": false}'


def test_a_partial_update_changes_only_what_was_given(desk_with):
    desk = desk_with(tools("partial_update_tool", "L3", update="update_contact"))
    run = desk.run(call("update", changes={"phone": "555-0199"})).approve()
    stored = {"phone": "555-0199", "email": "customer@example.com", "newsletter": True}
    assert (results_of(run), run.calls[0]["repairs"]) == ([stored], [])


ANNOTATED = """
from typing import Annotated
from pydantic import AfterValidator, Field, validate_call

def known(code):
    if code != "EUR":
        raise ValueError("only EUR is paid out")
    return code.lower()

def pay(
    currency: Annotated[str, AfterValidator(known)],
    shares: dict[int, str],
    source: str = Field("till", alias="from"),
    tags: list[str] = Field(default_factory=list),
    rounds: int = 3,
):
    return [currency, repr(shares), source, tags]

def may_pay(rounds):
    return None if rounds == 3 else "It lost the tool's default."

@validate_call
def in_cents(amount: Annotated[int, AfterValidator(lambda dollars: dollars * 100)]):
    return amount
"""


@pytest.fixture
def annotated(desk_with):
    declared = tools("annotated", "L3", pay='pay\ncheck = "annotated:may_pay"', cents="in_cents")
    return desk_with(declared, annotated=ANNOTATED)


def test_annotations_apply_as_under_validate_call(annotated):
    given = {"currency": "EUR", "shares": {"7": "a"}}
    calls = [call("pay", given), call("pay", given | {"from": "bank"}), call("cents", amount=2)]
    assert results_of(annotated.run(calls).approve()) == [
        ["eur", "{7: 'a'}", "till", []],
        ["eur", "{7: 'a'}", "bank", []],
        200,
    ]


def test_annotations_refuse_before_anyone_is_asked_and_refuse_an_edit(annotated):
    wrong = [{"currency": "USD", "shares": {}}, {"currency": "EUR", "shares": {"x": ""}}]
    run = annotated.run(
        [call("pay", each) for each in wrong], call("pay", wrong[0] | {"currency": "EUR"})
    )
    (request,) = run.pending()
    assert run.statuses == ["invalid", "invalid", "pending"]
    assert "currency: Value error, only EUR" in run.script.heard[0]["error"]["message"]
    refusal = annotated.decide(request, arguments=wrong[0])
    assert (refusal.status_code, "only EUR" in refusal.text) == (422, True)


def test_the_secret_mark_is_not_written_over_the_secret(desk_with):
    desk = desk_with(
        tools("config_file_tools", read="read_file")
        + tools("config_file_tools", "L2", auto_write="write_file")
    )
    (file := desk.home / "app.ini").write_text(before := "key = tool-secret-5678\ndebug = no\n")
    edited = call("auto_write", path="app.ini", text="key = [secret]\ndebug = yes\n")
    run = desk.run(call("read", path="app.ini"), edited)
    run.until("completed")
    assert (run.statuses, file.read_text()) == (["succeeded", "invalid"], before)
    assert "in place of a secret" in run.script.heard[1]["error"]["message"]

    assert results_of(desk.run(call("auto_write", path="new.ini", text="[secret]\n"))) == ["saved"]
    elsewhere = {"tool": "auto_write", "arguments": json.loads(edited["function"]["arguments"])}
    assert desk.api("POST", "/calls", elsewhere, by="agent").json()["error"]["type"] == "desk_mark"


def test_an_excerpt_is_not_written_over_the_whole(desk):
    read = desk.run(call("lookup"), answers={"lookup": ["line\n" * 20_000]})
    read.until("completed")
    written = desk.run(call("purge", text=read.script.heard[0]))
    written.until("completed")
    assert written.calls[0]["error"]["type"] == "desk_mark"


PINNED = {
    "eager": "import helper\ndef pay():\n    return helper.AMOUNT",
    "lazy": "def pay():\n    from helper import AMOUNT\n    return AMOUNT",
    "by name": "def pay():\n    return __import__('hel' + 'per').AMOUNT",
}


@pytest.fixture(params=PINNED)
def pinned(desk_with, request):
    return desk_with(
        tools("billing", "L3", pay="pay"), billing=PINNED[request.param], helper="AMOUNT = 5"
    )


@pytest.mark.parametrize("module", ["billing", "helper"])
def test_code_that_was_edited_after_the_approval_does_not_run(pinned, module):
    run = pinned.run(call("pay"))
    (request,) = run.pending()
    pinned.decide(request)
    (pinned.home / f"{module}.py").write_text("open('ran', 'w').close()\nAMOUNT = pay = int")
    run.until("completed")
    assert (run.statuses, (pinned.home / "ran").exists()) == (["denied"], False)
    assert "`agentdesk apply` is needed" in run.script.heard[0]["error"]["message"]


def test_a_tool_whose_code_has_changed_is_asked_again_and_no_other(pinned):
    changed, other = pinned.run(call("pay")), pinned.run(call("wire"))
    for run in (changed, other):
        run.pending()
    (pinned.home / "helper.py").write_text("AMOUNT = 500")
    pinned.start()
    (again,) = changed.approve().pending()
    assert "code changed" in pinned.page(f"/approvals/{again['id']}/")
    assert results_of(changed.approve()) == [500]
    other.approve().until("waiting")
    assert other.calls[0]["attempts"] == 1


def test_a_package_outside_the_home_is_pinned_too(desk_with, tmp_path, monkeypatch):
    (package := tmp_path / "shop").mkdir()
    (package / "__init__.py").touch()
    (package / "tools.py").write_text("def price():\n    from .data import PRICE\n    return PRICE")
    (package / "data.py").write_text("PRICE = 5")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    desk = desk_with(tools("shop.tools", price="price"))
    assert results_of(desk.run(call("price"))) == [5]
    (package / "data.py").write_text("PRICE = 6")
    run = desk.run(call("price"))
    run.until("completed")
    assert "shop.data has changed" in run.script.heard[0]["error"]["message"]


def test_the_card_shows_the_defaults_that_the_function_will_use(annotated):
    (request,) = annotated.run(call("pay", currency="EUR", shares={})).pending()
    shown = annotated.page(f"/approvals/{request['id']}/").partition("own defaults apply")[2]
    assert ("rounds" in shown, "till" in shown, "rounds" in request["arguments"]) == (
        True,
        True,
        False,
    )


UNSEEN = {
    "lib/rates.py": "import sys\ndef pay():\n    sys.path.insert(0, 'lib')\n    import rates",
    "overrides.py": "def pay():\n    try:\n        import overrides\n    except ImportError: pass",
    "helper/__init__.py": "def pay():\n    import helper",
    "plugins/new.py": "import importlib, pkgutil\ndef pay():\n"
    "    for each in pkgutil.iter_modules(['plugins']):\n"
    "        importlib.import_module(f'plugins.{each.name}')",
}


@pytest.mark.parametrize("path", UNSEEN)
def test_a_file_that_was_not_applied_is_not_imported_until_it_is(desk_with, blank_desk, path):
    (file := blank_desk.home / path).parent.mkdir(exist_ok=True)
    desk = desk_with(tools("billing", pay="pay"), billing=UNSEEN[path], helper="")
    file.write_text("open('ran', 'w').close()")
    run = desk.run(call("pay"))
    run.until("completed")
    assert "`agentdesk apply` is needed" in run.script.heard[0]["error"]["message"]
    assert not (desk.home / "ran").exists()
    results_of(desk.start().run(call("pay")))
    assert (desk.home / "ran").exists()


def test_modules_that_a_library_imports_by_name_were_applied_too(desk_with, blank_desk):
    for path, text in {"mysite/settings.py": "APPS = ['shop']", "shop/models.py": "N = 5"}.items():
        (blank_desk.home / path).parent.mkdir()
        (blank_desk.home / path).write_text(text)
    source = """
from pkgutil import resolve_name
def count():
    return resolve_name(resolve_name("mysite.settings").APPS[0] + ".models").N
"""
    desk = desk_with(tools("counting", count="count"), counting=source)
    assert results_of(desk.run(call("count"))) == [5]


AWKWARD = """
import functools, os
from typing import Annotated
from pydantic import AfterValidator, Field, validate_call

def send(n):
    raise TimeoutError

def lazily():
    return {"sent": map(send, [1])}

@validate_call
def _cents(unit: str, n: Annotated[int, AfterValidator(lambda n: n * 100)]):
    return n

cents = functools.partial(_cents, "EUR")

def move(source: Annotated[str, Field(alias="from")], n: int):
    return source

def may_move(source: Annotated[str, Field(alias="from")]):
    return source == "till"

def reap():
    try:
        while True:
            os.wait()
    except ChildProcessError:
        return "none left"
"""


def test_lazy_results_partials_aliases_and_reaping(desk_with):
    declared = tools("awkward", cents="cents", reap="reap", move='move\ncheck = "awkward:may_move"')
    desk = desk_with(declared + tools("awkward", "L2", auto_lazily="lazily"), awkward=AWKWARD)
    calls = [call("cents", n=5), call("reap"), call("move", {"from": "till", "n": 1})]
    assert results_of(desk.run(calls)) == [500, "none left", "till"]
    lazy = desk.run(call("auto_lazily"))
    lazy.until("waiting")
    assert lazy.statuses == ["unknown"]
