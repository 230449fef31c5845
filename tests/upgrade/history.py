"""What people and agents did on the desk of release 1. Each function leaves one run behind."""

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from tests.harness.driver import Run
from tests.harness.elsewhere import act, submit
from tests.harness.outside import Http, call
from tests.harness.spans import record, run_of

AWKWARD = {"z": "nul\0", "a": "half \ud83d", "big": 2**64 + 1, "note": "客户要求退款 HAT229"}


def live_through(desk):
    """Gives the runs by name."""
    runs = {story.__name__: story(desk) for story in _STORIES}
    runs["replayed"] = runs["edited"].replay("recorded")
    runs["replayed"].until("completed")
    return runs


def waiting(desk, *replies, **options):
    run = desk.run(*replies, **options)
    run.until("waiting")
    return run


def ended(run):
    run.completes()
    return run


def edited(desk):
    first = [call("lookup"), call("nonesuch"), call("refund", amount=666)]
    answers = {"lookup": [AWKWARD]}
    run = desk.run(
        first, call("refund", amount="1500"), "Refunded.", answers=answers, input="A broken lamp."
    )
    run.approve(arguments={"amount": 1200}, reason="Too generous.").approve(by="admin")
    ended(run).post("review", {"verdict": "bad", "failure_class": "misread", "note": "Hasty."})
    return run


def recovered(desk):
    answers = {
        "purge_preview": ["3 rows"],
        "purge": [Http("Broke.", 500)],
        "lookup": [f"{'.' * 12_000} haystack {'.' * 12_000}"],
    }
    return ended(desk.run(Http("", 503), call("purge"), answers=answers).approve())


def rejected_and_cancelled(desk):
    run = desk.run(call("refund", amount=1), call("refund", amount=2))
    desk.decide(run.pending()[0], "reject", reason="Duplicate.")
    run.pending()
    run.post("cancel")
    return run


def unknown(desk):
    run = desk.run(call("refund", amount=3), answers={"refund": [Http(status=None)]}).approve()
    run.until("waiting")
    return run


def settled(desk):
    run = unknown(desk)
    desk.settle(run.calls[0], "succeeded", "The bank confirmed it.")
    return ended(run)


def half_met(desk):
    return desk.run(call("refund", amount=2000, method="card")).approve()


def python_tool(desk):
    return waiting(desk, call("pay", amount=4))


def mcp_tool(desk):
    return waiting(desk, call("notes__add", title="Lamp", body="Broken."))


def previewed(desk):
    return waiting(desk, call("purge", table="old"), answers={"purge_preview": ["5 rows"]})


def default_filled_in(desk):
    return waiting(desk, call("refund", amount=5))


def undeclared_argument(desk):
    return waiting(desk, call("refund", amount=6, destination="elsewhere"))


def followed_up(desk):
    run = ended(desk.run("How much?", call("refund", amount=7, method="card")))
    assert run.post("messages", {"input": "Seven."}, by="finance-approver").status_code == 200
    run.until("waiting")
    return run


def needs_help(desk):
    answers = {"lookup": [Http("Down.", 503)] * 2}
    return waiting(desk, call("lookup", page=1), call("lookup", page=2), answers=answers)


def halted(desk):
    run = waiting(desk, call("ship", parcel=8))
    desk.command("halt", "--tool", "ship", "--reason", "A strike.")
    return run.approve()


def granted(desk):
    run = desk.run(call("ticket", queue="billing"))
    (request,) = run.pending()
    form = {"digest": request["digest"], "fixed": "0", "uses": 5, "minutes": 600}
    desk.session("approver").submit(f"/approvals/{request['id']}/grant/", **form)
    return ended(run)


def external(desk):
    said = [{"role": "user", "content": "Roll it out."}]
    made, run = submit(
        desk, "deploy", "operator", agent="release", arguments={"to": "staging"}, messages=said
    )
    run.approve()
    act(desk, made, "claim", by="operator")
    act(desk, made, "result", {"result": "Deployed."}, by="operator")
    submit(desk, "deploy", "operator", arguments={"to": "production"}, run=run.id)
    return run


def imported(desk):
    messages = [
        {"role": "user", "content": "Where is my teapot?"},
        {"role": "assistant", "tool_calls": [call("track", id="a")]},
        {"role": "tool", "tool_call_id": "a", "content": "In transit."},
        {"role": "assistant", "content": "On its way."},
    ]
    desk.upload([{"messages": messages, "reward": 1}])
    return Run(desk, *desk.search("teapot"))


def traced(desk):
    spans = record("A samovar.")
    body, kind = encode_spans(spans).SerializeToString(), "application/x-protobuf"
    desk.api("POST", "/v1/traces", body, headers={"Content-Type": kind}, by="agent")
    return run_of(desk, spans)


def erased(desk):
    run = ended(desk.run(call("refund", amount=9), input="My password is quokkaflute.").approve())
    desk.command("erase", run.id)
    return run


_STORIES = [
    edited,
    recovered,
    rejected_and_cancelled,
    unknown,
    settled,
    half_met,
    python_tool,
    mcp_tool,
    previewed,
    default_filled_in,
    undeclared_argument,
    followed_up,
    needs_help,
    halted,
    granted,
    external,
    imported,
    traced,
    erased,
]
