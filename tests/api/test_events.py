"""A run's events. Those that need a model in mid-reply are in tests/system/api."""

import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentdesk.api import long_polls
from agentdesk.providers import wrappings
from tests.harness.events import follow, texts
from tests.harness.outside import call
from traces.messages import Turn
from traces.models import Run


@pytest.fixture
def stopping(monkeypatch):
    """The server is stopping, so a stream ends as soon as it has caught up."""
    monkeypatch.setattr(long_polls, "closed", closed := threading.Event())
    closed.set()


def test_a_run_is_told_whole_and_resumes_from_any_event(desk):
    looking = {"content": "Let me\nlook.", "tool_calls": [call("lookup") for _ in range(60)]}
    run = desk.run(looking, "Found \x00 it \u2028😀.")
    ended, events = run.until("completed"), list(follow(run))
    assert [each.data for each in events if each.name == "step"] == run.steps
    assert texts(events) == ["Let me\nlook.", "Found \x00 it \u2028😀.", ""]
    assert events[-1][1:] == ("status", ended)
    for place in (0, 1, 2, 3, len(events) - 3, len(events) - 2, len(events) - 1):
        assert list(follow(run, events[place].id)) == events[place + 1 :]

    run.post("messages", {"input": "And now?"})
    run.until("completed")
    more = list(follow(run, events[-1].id))
    assert [each.name for each in more] == ["step", "text", "step", "status"]


def test_text_that_the_record_lacks_is_taken_back(desk, stopping):
    run = desk.run("The answer is 4.")
    Run.objects.filter(pk=run.id).update(draft="The answer")
    right = list(follow(run))
    Run.objects.filter(pk=run.id).update(draft="The answer is 5")
    wrong = right + list(follow(run, right[-1].id))
    assert [each.data for each in wrong[-2:]] == [{"text": "The answer"}, {"text": " is 5"}]
    run.until("completed")
    assert next(follow(run, right[-1].id)).data == {"text": " is 4."}
    assert next(follow(run, wrong[-1].id)).data == {"text": "", "reset": True}
    assert texts([*wrong, *follow(run, wrong[-1].id)]) == ["The answer is 4.", ""]


def test_waiting_again_is_news(desk, stopping):
    run = desk.run(call("ticket"), call("refund", amount=1))
    run.pending()
    *_, first = follow(run)
    assert list(follow(run, first.id)) == []
    run.approve().pending()
    *_, second = follow(run, first.id)
    assert first.data["status"] == second.data["status"] == "waiting"


def test_an_erased_run_has_only_its_status(desk):
    run = desk.run("A secret.")
    run.until("completed")
    seen = list(follow(run))
    assert desk.session("admin").submit(f"{run.path}/erase/").status_code == 302
    for after in ("", seen[0].id, seen[-1].id):
        (event,) = follow(run, after)
        assert event.data["erased_at"] and event.data["answer"] is None


def test_a_stream_is_refused_as_its_run_is_and_for_an_id_from_elsewhere(desk):
    run, other = desk.run(), desk.run()
    other.until("completed")
    assert desk.api("GET", f"{run.path}/events", by="agent").status_code == 404
    assert desk.api("GET", f"{run.path}/events", by=None).status_code == 401
    for id in ("7", next(follow(other)).id, f"{run.id}.{'9' * 30}.0.."):
        refused = desk.api("GET", f"{run.path}/events", headers={"Last-Event-ID": id})
        assert refused.status_code == 400 and "Last-Event-ID" in refused.text
    headers = desk.api("GET", f"{other.path}/events").headers
    assert (headers["Content-Type"], headers["X-Accel-Buffering"]) == ("text/event-stream", "no")


@given(
    st.sampled_from(["", "<think>Hm.</think>\n", " [THINK]Hm.[/THINK]", "<Thought>Hm.</Thought>"]),
    st.text("ab \n", max_size=8),
)
def test_a_draft_only_grows_towards_its_answer(thinking, answer):
    whole = f"{thinking}{answer}"
    final = wrappings.without_thinking(Turn(whole)).text
    assert all(final.startswith(wrappings.so_far(whole[:n])) for n in range(len(whole) + 1))
