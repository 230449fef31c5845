"""A run's events while a model is in mid-reply, in another process if there is a worker."""

import signal
import threading
from contextlib import closing

import pytest

from tests.harness.dialects import STREAM, Anthropic, Chat, Gemini, Responses, as_stream
from tests.harness.events import follow, texts
from tests.harness.outside import Http, call, completion
from tests.harness.providers import PROVIDERS, TABLES

AGENT = "openai-chat-streamed"


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def desk(open_desk, request):
    with open_desk(request.param) as desk:
        yield desk.declare(TABLES).start()


def written(*pieces, ends=True):
    """A streamed reply, which waits at each event among its pieces."""

    def chunk(text, reason=None):
        return as_stream([{"choices": [{"delta": {"content": text}, "finish_reason": reason}]}])

    body = [chunk(each) if isinstance(each, str) else each for each in pieces]
    return Http((*body, chunk("", "stop") if ends else ""), headers=STREAM)


def until(events, is_enough):
    seen = []
    while not (seen and is_enough(seen)):
        seen.append(next(events))
    return seen


def test_text_comes_as_it_is_written_and_resumes_in_mid_turn(desk):
    go_on = threading.Event()
    run = desk.run(written("<think>Hm.</think>", "One, ", "two,", go_on, " three."), agent=AGENT)
    with closing(follow(run)) as events:
        seen = until(events, lambda seen: texts(seen) == ["One, two,"])
    go_on.set()
    seen += follow(run, seen[-1].id)
    assert "".join(each.data["text"] for each in seen if each.name == "text") == "One, two, three."
    assert [each.data for each in seen if each.name == "step"] == run.steps
    assert seen[-1].data["status"] == "completed"


def test_every_provider_is_heard_before_its_reply_ends(desk):
    for provider, dialect in zip(PROVIDERS, (Chat, Responses, Anthropic, Gemini), strict=True):
        *first, last = dialect.events(dialect.reply(completion("One, two, three.")))
        if dialect is Responses:
            first.append({"type": "response.output_text.delta", "delta": "One,"})
        reply = Http(
            (as_stream(first), go_on := threading.Event(), as_stream([last])), headers=STREAM
        )
        run = desk.run(reply, agent=f"{provider}-streamed")
        seen = until(events := follow(run), lambda seen: seen[-1].name == "text")
        assert len(run.steps) == 1, provider
        go_on.set()
        assert texts([*seen, *events]) == ["One, two, three.", ""]


@pytest.mark.parametrize("mishap", ["broken off", "cancelled"])
def test_the_text_of_an_abandoned_turn_is_taken_back(desk, mishap):
    go_on = threading.Event()
    run = desk.run(written("Wrong", go_on, ends=False), "Right.", agent=AGENT)
    seen = until(events := follow(run), lambda seen: texts(seen) == ["Wrong"])
    if mishap == "cancelled":
        run.post("cancel")
    go_on.set()
    assert texts([*seen, *events]) == ([""] if mishap == "cancelled" else ["Right.", ""])


def test_many_streams_hold_no_thread_and_one_with_a_revoked_token_gets_no_more(desk):
    run = desk.run(call("refund", amount=1))
    (request,) = run.pending()
    token = desk.session("viewer").make_token()
    streams = [follow(run, by=token), *(follow(run) for _ in range(60))]
    for events in streams:
        until(events, lambda seen: seen[-1].name == "status")
    if not desk.embedded:
        ours = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
        assert desk.sql(ours)[0][0] < 40
    (made, *_) = desk.list("/audit", action="token.created")
    assert desk.session("viewer").submit(f"/tokens/{made['record']['token']}/revoke/").is_redirect
    desk.decide(request)
    assert list(streams[0]) == []
    assert {list(events)[-1].data["status"] for events in streams[1:]} == {"completed"}


def test_a_stream_ends_cleanly_when_the_server_stops(desk):
    run = desk.run(call("refund", amount=1))
    run.pending()
    *_, last = until(events := follow(run), lambda seen: seen[-1].name == "status")
    desk.web.send_signal(signal.SIGTERM)
    assert list(events) == []
    desk.web.wait()
    desk.kill()
    desk.start()
    run.approve()
    assert list(follow(run, last.id))[-1].data["status"] == "completed"
