"""A thread goes straight on from one step of a run to the next. That must change nothing."""

import json
import logging
from unittest import mock

from agentdesk import logs
from agentdesk.executors import children
from agentdesk.runtime import limits
from agentdesk.runtime.dispatch import tasks
from tests.harness.driver import Run
from tests.harness.outside import call

CONFIRMED_WRITE = """
[tools.clear]
risk = "L2"
url = "$outside/tools/clear"
check = "$outside/reads/clear_check"
[[rules]]
name = "auto"
tools = ["clear"]
auto_confirm = true
"""


def test_an_answer_is_kept_though_what_follows_it_fails(desk, caplog):
    run = desk.run(call("refund", amount=1)).approve()
    with mock.patch.object(limits, "before_turn", side_effect=ValueError):
        desk.step()
    assert run.statuses == ["succeeded"]
    run.until("completed")
    caplog.records.clear()


def test_a_read_whose_process_cannot_start_at_once_is_queued(desk):
    borrow, faults = children.borrow, iter([False, True])  # The first borrowing is for vetting.

    def flaky(version):
        if next(faults, False):
            raise OSError(24, "Too many open files")
        return borrow(version)

    run = desk.run(call("echo", value="x"))
    with mock.patch.object(children, "borrow", flaky):
        run.until("completed")
    assert run.statuses == ["succeeded"]


def test_a_slow_broker_takes_nothing_from_a_reads_time(desk):
    def slow(*_, **__):
        desk.pass_time(2)

    run = desk.run([call("impatient_read"), call("lookup")])
    with mock.patch.object(tasks.execute, "apply_async", slow):
        desk.step()
    run.until("completed")
    assert run.statuses == ["succeeded", "succeeded"]


def test_a_reads_result_does_not_wake_a_write_that_waits_for_another(blank_desk):
    desk = blank_desk.declare(CONFIRMED_WRITE).start()
    answers = {"clear_check": [{"ok": True}, {"reason": "Busy just now."}]}
    run = desk.run([call("refund", amount=1), call("clear"), call("lookup")], answers=answers)
    run.until("waiting")
    assert run.statuses == ["pending", "approved", "succeeded"]


def test_an_approved_call_whose_tool_has_left_the_settings_still_ends(blank_desk):
    gone = '[tools.gone]\nrisk = "L3"\nurl = "$outside/tools/gone"'
    agent = '[agents.coder]\ntools = ["*"]\nundeclared_tools = true\n'
    desk = blank_desk.declare(agent + gone).start()
    body = {"agent": "coder", "tool": "gone", "arguments": {}}
    run = Run(desk, desk.api("POST", "/calls", body, by="operator").json()["run"])
    (request,) = run.pending()
    desk.apply(gone.replace("$outside", desk.outside.url), "")
    desk.decide(request)
    desk.work()
    desk.pass_time(days=2)
    desk.work()
    assert run.statuses == ["expired"]


def test_a_tasks_log_lines_name_its_run_and_no_call_that_is_over(desk, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "traces.audit.log")
    tagged = []
    with mock.patch.object(limits, "before_turn", return_value=None) as probe:
        run = desk.run(call("refund", amount=1)).approve()
        probe.side_effect = lambda *_: tagged.append(
            json.loads(logs.JsonFormatter().format(logging.makeLogRecord({"levelname": "INFO"})))
        )
        monkeypatch.setattr(caplog.handler, "formatter", logs.JsonFormatter())
        run.until("completed")
    assert [(line["run"], line["call"]) for line in tagged] == [(run.id, run.calls[0]["id"])]
    assert "call" not in json.loads(caplog.text.splitlines()[-1])
