"""What a card says about its call."""

from approvals import actions
from tests.harness.cards import OpenCard, open_card
from tests.harness.outside import Http, call
from traces.models import Call


def card_of(desk, call):
    return OpenCard.at(desk.session("approver"), f"/calls/{call['id']}/")


def test_the_calls_own_folder_is_on_its_card_and_its_row(desk):
    run = desk.run(call("refund", amount=1))
    assert "The folder" not in open_card(desk, run).text

    Call.objects.update(cwd="/srv/<shop>\u202e")
    assert "The folder that it will run in /srv/<shop>U+202E" in open_card(desk, run).text
    assert "in /srv/<shop>U+202E" in OpenCard.at(desk.session("viewer"), "/approvals/").text
    run.approve(decision="reject")
    assert "will run in" not in card_of(desk, run.calls[0]).text
    Call.objects.update(cwd="")  # The audit log has sealed the folder that the call came with.


def test_a_viewer_is_told_which_roles_this_very_call_takes(desk):
    run = desk.run([call("refund", amount=1), call("ticket", title="Late")])
    viewer = desk.session("viewer")
    risky, plain = (OpenCard.at(viewer, f"/approvals/{r['id']}/").text for r in run.pending())
    assert "That takes the approver or admin role." in risky
    assert "That takes the operator, approver or admin role." in plain


def test_all_who_wrote_to_the_run_are_named(desk):
    run = desk.run("Yes?", call("refund", amount=1))
    run.until("completed")
    run.post("messages", {"input": "Refund it."}, by="admin")
    assert "Who asked operator, admin" in open_card(desk, run).text


def test_a_warning_at_the_first_asking_is_not_called_a_repeat_and_outlasts_an_edit(
    desk, monkeypatch
):
    ask = actions.ask
    with monkeypatch.context() as patched:
        patched.setattr(actions, "ask", lambda *given, again: ask(*given, again="One broke."))
        run = desk.run(call("refund", amount=1))
        first = open_card(desk, run).text
    assert ("Take care. One broke." in first, "Asked again" in first) == (True, False)

    desk.decide(run.pending()[0], by="admin", arguments={"amount": 2000, "method": "card"})
    assert "One broke. Asked again. admin edited the arguments." in open_card(desk, run).text


def test_a_call_that_is_proposed_afresh_is_called_a_second_attempt(desk):
    run = desk.run(call("refund", amount=1), answers={"refund": [Http(status=None)]}).approve()
    run.until("waiting")
    desk.pass_time(hours=1).settle(run.calls[0], "retry")
    assert "A second attempt. The outcome of the first" in open_card(desk, run).text


def test_an_approved_call_says_what_it_waits_for(desk):
    run = desk.run([call("refund", amount=1), call("refund", amount=2)])
    desk.decide(run.pending()[1])
    assert "Waiting for a worker" in card_of(desk, run.calls[1]).text

    desk.command("halt")
    assert "Waiting for the halt to be lifted." in card_of(desk, run.calls[1]).text

    Call.objects.filter(pk=run.calls[1]["id"]).update(due_at=None)
    waiting = card_of(desk, run.calls[1])
    assert "Waiting for an earlier write of the same turn, refund." in waiting.text
    assert f'href="/calls/{run.calls[0]["id"]}/"' in waiting.html
