"""The pages of runs say only what the desk knows."""

from tests.harness.cards import OpenCard
from tests.harness.outside import Http, call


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
