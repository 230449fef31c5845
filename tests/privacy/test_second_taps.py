"""Two answers that look alike under a mask are not taken for one answer that was sent twice."""

import pytest

from tests.harness.cards import OpenCard, open_card
from tests.harness.outside import call

SETTINGS = """
[privacy]
mask = ["email"]
[[rules]]
name = "two"
tools = ["undeclared"]
approvals = 2
"""
TO, COPY, MEANT, OTHER = (f"{name}@example.com" for name in ("to", "copy", "meant", "other"))


@pytest.fixture
def desk(blank_desk):
    return blank_desk.edit_settings("max_steps = 8", "ask_people = true").declare(SETTINGS).start()


def test_an_answer_with_another_private_value_is_refused(desk):
    run = desk.run(call("ask_person", question="Who gets it?"))
    run.until("waiting")
    (question,) = desk.list("/approvals", kind="question")
    card = OpenCard.at(desk.session("approver"), f"/approvals/{question['id']}/")
    card.post(card.action, text=MEANT)
    assert "Your first tap had already" in card.post(card.action, text=MEANT).text
    assert card.post(card.action, text=OTHER).status_code == 409


def test_an_edit_with_another_private_value_is_refused_and_confirms_no_guess(desk):
    card = open_card(desk, desk.run(call("undeclared", to=TO, copy=COPY)))
    kept = card.typed("copy")

    def edit(to, copy):
        return card.type(to=f'"{to}"', copy=copy).post(card.action, decision="edit")

    assert edit(MEANT, kept).status_code == 200
    assert "Your edit was already recorded" in edit(MEANT, kept).text
    for to, copy in ((OTHER, kept), (MEANT, f'"{OTHER}"'), (MEANT, f'"{COPY}"')):
        assert edit(to, copy).status_code == 409
