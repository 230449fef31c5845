"""The pages of runs say only what the desk knows."""

from tests.harness import spans
from tests.harness.accounts import PASSWORD
from tests.harness.cards import OpenCard
from tests.harness.outside import Http, call
from tests.harness.real_forms import open_form


def text(desk, path):
    return OpenCard.at(desk.session("admin"), path).text


def test_a_timeline_gives_no_total_for_what_it_did_not_time(desk):
    run = desk.run(call("lookup"), "Sorry.", answers={"lookup": [Http(status=404)]})
    run.until("completed")
    dry = run.replay("dry", call("lookup"), "Sorry.")
    dry.until("completed")

    timed, untimed = (text(desk, f"{each.path}/").partition("Timeline")[2] for each in (run, dry))

    assert "Tools " in timed and "Did not succeed" in timed
    assert "Model " in untimed and "Tools " not in untimed


def test_an_outside_agent_is_not_said_to_have_run_no_tool(desk):
    run = desk.api("POST", "/calls", {"tool": "ticket"}, by="agent").json()["run"]

    assert "No tool has run" not in text(desk, f"/runs/{run}/")


def test_a_search_without_runs_is_not_said_to_be_free_of_failures(desk):
    shown = text(desk, "/failures/?q=agent:mispelt")

    assert "No run matches" in shown and "No call or run failed" not in shown


def test_a_session_names_its_end_user_only_if_all_its_runs_do(desk):
    def start(user):
        body = {"agent": "support", "input": "Hi.", "session": "chat", "user": user}
        return desk.api("POST", "/runs", body).json()["id"]

    path = f"/runs/{start('customer-1')}/session/"
    assert "1 run with the end user customer-1." in text(desk, path)
    start("customer-2")
    assert "2 runs, earliest first." in text(desk, path)


def test_a_mark_is_not_suggested_where_it_would_give_no_case(desk):
    answered, failed = desk.run("Done."), desk.run(Http(status=400))
    answered.until("completed")
    failed.until("failed")

    said = [text(desk, f"/cases/from-run/{run.id}/") for run in (answered, failed)]

    assert ["Mark it as good or bad" in each for each in said] == [True, False]


def test_an_account_that_is_tied_to_an_agent_is_offered_only_what_it_may_do(desk):
    options = ("--role", "approver", "--agent", "support", "--password-stdin")
    desk.command("user", "add", "tied", *options, input=PASSWORD)
    tied = desk.visitor()
    tied.sign_in("tied")
    own, other = desk.run(call("ticket")), desk.run(Http("Away.", 503), agent="other")
    desk.work()
    desk.upload([{"messages": [{"role": "user", "content": "Hello."}]}])
    (imported,) = desk.search("mode:imported")

    offered, withheld = (tied.get(f"{run.path}/").text for run in (own, other))
    for action in ("replay", "cancel", "message"):
        assert f"{own.path}/{action}/" in offered and f"{other.path}/{action}/" not in withheld
    assert "Your account is tied to the agent support" in withheld
    assert f"/runs/{imported}/replay/" in tied.get(f"/runs/{imported}/").text
    assert open_form(tied, f"/runs/{imported}/replay/").send().status_code == 302


def test_a_traced_run_with_a_gated_call_lasts_as_long_as_its_root_span(desk):
    desk.api("POST", "/calls", {"tool": "ticket"}, by="agent", headers=spans.traceparent(2))
    run = spans.post(desk, spans.span(2, parent=1))
    assert "Duration —" in text(desk, f"{run.path}/")
    spans.post(desk, spans.span(1, lasting=42))
    run.post("cancel", by="agent")
    assert "Duration, as reported 42 s" in text(desk, f"{run.path}/")
    assert "took " not in text(desk, "/runs/")
