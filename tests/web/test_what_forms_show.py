"""A form is offered to those who may send it, and shows all that they would agree to."""

import re

from tests.harness.outside import call


def test_only_those_who_may_write_to_a_run_are_offered_the_box(desk):
    run = desk.run("Done.")
    people = ("operator", "second-operator", "approver")

    offered = ["Follow-up message" in desk.page(f"{run.path}/", by=name) for name in people]

    assert offered == [True, False, True]


def test_confirming_in_bulk_shows_each_calls_folder(desk):
    submitted = desk.api("POST", "/calls", {"tool": "ticket", "cwd": "/srv/shop"}, by="agent")

    assert submitted.json()["status"] == "pending"
    assert "/srv/shop" in desk.page("/approvals/confirm/")


def modes(desk, run_id, by="admin"):
    return re.findall(r'name="mode" value="(\w+)"', desk.page(f"/runs/{run_id}/replay/", by))


def test_only_the_replays_that_can_be_made_are_offered(desk):
    run = desk.run("Done.")
    run.until("completed")
    outside = desk.api("POST", "/calls", {"tool": "ticket"}, by="agent").json()["run"]

    assert modes(desk, run.id, "operator") == ["recorded", "dry", "live"]
    assert modes(desk, run.id, "second-operator") == ["recorded", "dry"]
    assert "only they or an approver" in desk.page(f"{run.path}/replay/", "second-operator")
    assert modes(desk, outside) == ["recorded"]


def test_erasing_is_offered_once_a_run_has_ended_and_leaves_no_form_behind(desk):
    run = desk.run(call("refund", amount=1), "Done.")
    run.pending()
    assert "Erase for good" not in desk.page(f"{run.path}/erase/")
    run.approve().until("completed")
    assert "Erase for good" in desk.page(f"{run.path}/erase/")

    desk.session("admin").submit(f"{run.path}/erase/")

    assert "This run was erased" in desk.page(f"{run.path}/erase/")
    refused = desk.session("admin").get(f"{run.path}/replay/")
    assert refused.status_code == 409 and "This run was erased" in refused.text


def test_an_agent_is_offered_no_example_that_needs_the_tools_of_another(blank_desk):
    desk = blank_desk.declare("""
        [agents.reader]
        model = "play"
        tools = ["lookup"]

        [models.play]
        provider = "scripted"
        scenes = [
          { example = "Look it up.", turns = [{ calls = [{ tool = "lookup" }] }] },
          { example = "Pay it back.", turns = [{ calls = [{ tool = "refund" }] }] },
        ]
    """).start()

    assert re.findall(r'data-fills="input">(.*?)<', desk.page("/runs/new/")) == ["Look it up."]
