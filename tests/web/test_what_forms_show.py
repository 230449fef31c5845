"""A form is offered to those who may send it, and shows all that they would agree to."""


def test_only_those_who_may_write_to_a_run_are_offered_the_box(desk):
    run = desk.run("Done.")
    people = ("operator", "second-operator", "approver")

    offered = ["Follow-up message" in desk.page(f"{run.path}/", by=name) for name in people]

    assert offered == [True, False, True]


def test_confirming_in_bulk_shows_each_calls_folder(desk):
    submitted = desk.api("POST", "/calls", {"tool": "ticket", "cwd": "/srv/shop"}, by="agent")

    assert submitted.json()["status"] == "pending"
    assert "/srv/shop" in desk.page("/approvals/confirm/")
