"""The Python client, and the examples that use it."""

import asyncio
import inspect
import json
import subprocess
import sys
from collections import deque
from datetime import date
from functools import partial
from typing import Literal

import httpx2
import pydantic
import pytest

from agentdesk.client import Desk, DeskError, Refused, Unreachable
from tests.harness.basics import eventually, free_port
from tests.harness.driver import Run
from tests.harness.outside import Http, call


def test_it_imports_neither_django_nor_celery():
    code = "import sys, agentdesk.client, agentdesk.cli.hook\n"
    code += "print({'django', 'celery'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_approved_arguments_run_and_a_restart_is_ridden_out(desk, next_request, pool):
    def refund(order: str, /, amount: float, *, on: date = date(2027, 1, 1)) -> dict:
        return {"order": order, "amount": amount, "weekday": on.isoweekday()}

    gated = Desk(desk.url, desk.tokens["agent"]).gated(refund)
    assert inspect.signature(gated) == inspect.signature(refund)
    result = pool.submit(gated, "A1", 500)
    request = next_request()
    desk.kill()
    desk.start().decide(request, arguments={"order": "A1", "amount": 50, "on": "2027-01-04"})
    assert '"amount":50' in result.result().pop("agentdesk_note")
    assert result.result() == {"order": "A1", "amount": 50, "weekday": 1}
    assert desk.get(f"/calls/{request['call']}")["result"] == result.result()


def test_async_functions_share_a_session_and_report_their_errors(desk, next_request, pool):
    client = Desk(desk.url, desk.tokens["agent"])

    @client.gated(name="look")
    async def failing(**more):
        raise LookupError(more["what"])

    @client.gated
    async def refund():
        raise AssertionError("It must not run.")

    async def both():
        with client.session(context={"customer": "c-1"}):
            return await asyncio.gather(failing(what="Gone."), refund(), return_exceptions=True)

    outcomes = pool.submit(asyncio.run, both())
    desk.decide(request := next_request(), "reject", reason="Not today.")
    failure, refusal = outcomes.result()
    assert (type(failure), type(refusal), "Not today." in str(refusal)) == (
        LookupError,
        Refused,
        True,
    )
    assert Run(desk, request["run"]).statuses == ["failed", "rejected"]


def test_nothing_runs_without_the_desk_or_past_the_wait(desk):
    ran = []
    away = Desk(f"http://127.0.0.1:{free_port()}", "token", patience_s=0.6)
    with pytest.raises(Unreachable):
        away.gated(name="look")(lambda: ran.append(1))()
    with pytest.raises(Refused) as refusal:
        Desk(desk.url, desk.tokens["agent"]).gated(name="refund", wait_s=0.2)(
            lambda: ran.append(1)
        )()
    assert (ran, Run(desk, refusal.value.call["run"]).statuses) == ([], ["cancelled"])


def test_it_starts_and_follows_a_run(shared_desks):
    desk = shared_desks("sqlite")
    client, script = (
        Desk(desk.url, desk.tokens["agent"]),
        desk.outside.script(call("echo"), "Hello."),
    )
    run = client.start("support", script.key)
    assert [step["kind"] for step in client.follow(run["id"])] == [
        "message",
        "turn",
        "result",
        "turn",
    ]
    assert client.wait(run["id"])["answer"] == "Hello."
    with pytest.raises(DeskError) as unknown:
        next(client.follow("run_none"))
    assert unknown.value.status == 404


def test_a_chat_begins_with_its_history_and_goes_on_after_its_last_event(shared_desks):
    desk = shared_desks("sqlite")
    client, script = Desk(desk.url, desk.tokens["agent"]), desk.outside.script("Hello.", "Bye.")
    history = [{"role": "user", "content": "Earlier."}, {"role": "assistant", "content": "Yes?"}]
    run = client.start("support", script.key, messages=history)
    *_, last = client.events(run["id"])
    assert (last.kind, last.data["answer"]) == ("status", "Hello.")
    assert script.requests[0]["messages"][-3:-1] == history
    assert list(client.events(run["id"], after=last.id)) == []
    client.send(run["id"], "That is all.")
    later = client.events(run["id"], after=last.id)
    assert [each.data["text"] for each in later if each.kind == "step"] == ["That is all.", "Bye."]


def test_a_stream_that_breaks_is_taken_up_where_it_broke(outside):
    def event(number, kind, data):
        return f"id: e{number}\nevent: {kind}\ndata: {json.dumps(data)}\n\n"

    stream = {"Content-Type": "text/event-stream"}
    large = {"text": "x" * 2_000_000}
    replies = [
        Http(event(1, "text", {"text": "He"}) + "id: e2\nevent: step\ndata: {", headers=stream),
        Http(status=502),
        Http(event(2, "step", large) + event(3, "status", {"ended_at": "now"}), headers=stream),
    ]
    asked = []
    outside.handlers["/api/v1/runs/run_1/events"] = lambda path, headers, text: (
        asked.append(headers["Last-Event-ID"]) or replies.pop(0)
    )
    events = list(Desk(outside.url, "token").events("run_1"))
    assert [each.kind for each in events] == ["text", "step", "status"]
    assert (events[1].data, asked) == (large, [None, "e1", "e1"])


def test_the_card_has_a_functions_docstring_and_its_editor_the_hints(desk, client, next_request):
    @client.gated(skip=["ledger"])
    def hasty(ledger, way: Literal["card", "voucher"]):
        """Pays <b>at once</b>."""

    client.submit(hasty, [], "card")
    request = next_request()
    card = desk.page(f"/approvals/{request['id']}/", by="approver")
    assert "Pays &lt;b&gt;at once" in card and "voucher" in card and "ledger" not in card
    assert request["risk"] == "L3"


def test_a_lost_answer_is_not_reported_and_an_interrupted_wait_is_withdrawn(
    desk, next_request, pool
):
    client = Desk(desk.url, desk.tokens["agent"])

    @client.gated
    def hasty():
        raise httpx2.ReadTimeout("The bank is silent.")

    @client.gated
    async def refund(order: str | None = None):
        pass

    outcome = pool.submit(hasty)
    desk.decide(request := next_request())
    assert isinstance(outcome.exception(), httpx2.ReadTimeout)
    eventually(lambda: Run(desk, request["run"]).statuses == ["unknown"])

    async def impatient():
        with client.session(messages=deque([{"type": "human", "content": "Hurry."}, object()])):
            waiting = asyncio.create_task(refund())
            request = await asyncio.to_thread(next_request)
            await asyncio.sleep(0.2)
            waiting.cancel()
            await asyncio.wait([waiting])
        return Run(desk, request["run"])

    run = asyncio.run(impatient())
    assert (run.statuses, run.steps[1]["text"]) == (["cancelled"], "Hurry.")


def test_the_model_hears_of_an_edit_whatever_the_function_gives(desk, next_request, pool, caplog):
    client = Desk(desk.url, desk.tokens["agent"])
    gated = partial(client.gated, name="refund")

    def edited(function, **options):
        outcome = pool.submit(gated(function, **options), amount=500)
        desk.decide(request := next_request(), arguments={"amount": 5})
        return outcome.exception() or outcome.result(), desk.get(f"/calls/{request['call']}")

    def failing(amount):
        raise ValueError("The till is closed.")

    heard, recorded = edited(lambda amount: "Refund issued.")
    assert heard == f"Refund issued.\n\n{recorded['note']}" and '{"amount":5}' in heard
    assert recorded["result"] == "Refund issued."
    assert '{"amount":5}' in str(edited(failing)[0])
    assert edited(lambda amount: True, on_edit=lambda *both: both)[0] == (True, recorded["note"])
    assert (edited(lambda amount: True)[0], recorded["note"] in caplog.text) == (True, True)
    assert isinstance(edited(lambda amount: {}[amount])[0], KeyError)
    assert (client.notes(), client.notes()) == ([recorded["note"]] * 2, [])


def test_an_edit_sets_no_field_of_a_model_that_nobody_gave(desk, next_request, pool):
    class Changes(pydantic.BaseModel):
        phone: str | None = None
        email: str | None = None

    @Desk(desk.url, desk.tokens["agent"]).gated(name="hasty", on_edit=lambda result, _: result)
    def update(changes: Changes):
        return changes.model_dump(exclude_unset=True)

    outcome = pool.submit(update, Changes(phone="1"))
    request = next_request()
    assert request["arguments"] == {"changes": {"phone": "1", "email": None}}
    desk.decide(request, arguments={"changes": request["arguments"]["changes"] | {"phone": "2"}})
    assert outcome.result() == {"phone": "2"}


@pytest.mark.parametrize("silence", [ExceptionGroup("", [TimeoutError()]), KeyboardInterrupt()])
def test_a_silence_is_reported_at_once_as_unknown(desk, next_request, pool, silence):
    @Desk(desk.url, desk.tokens["agent"]).gated
    def refund():
        raise silence

    outcome = pool.submit(refund)
    desk.decide(request := next_request())
    assert (outcome.exception(), Run(desk, request["run"]).statuses) == (silence, ["unknown"])


def test_an_answer_outlasts_the_clients_patience(desk):
    @Desk(desk.url, desk.tokens["agent"], patience_s=0).gated
    def look():
        desk.kill()
        return "found"

    assert look() == "found"
    run = Run(desk, desk.start().list("/runs")[0]["id"])
    eventually(lambda: run.calls[0]["result"] == "found")


def test_a_default_is_shown_unless_the_schema_does_not_declare_it(desk, next_request, pool):
    @Desk(desk.url, desk.tokens["agent"]).gated
    def refund(order, amount=5, currency="EUR"):
        return currency

    outcome = pool.submit(refund, "A1")
    desk.decide(request := next_request())
    assert (request["arguments"], outcome.result()) == ({"order": "A1", "amount": 5}, "EUR")
    with pytest.raises(Refused, match="currency: is not declared"):
        refund("A1", currency="USD")
