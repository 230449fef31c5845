"""Saved searches, and the notifications of those that are watched."""

import re

import pytest

from agentdesk.runtime import senders
from agentdesk.runtime.models import Notice
from agentdesk.searches import watch
from agentdesk.searches.models import SavedSearch
from tests.harness.outside import Http, call


@pytest.fixture
def desk(blank_desk):
    return blank_desk.declare(
        '[notify.chat]\nurl_env = "CHAT_URL"\nevents = ["search.new_group", "search.over_limit"]'
    ).start()


def save(desk, by="operator", path="/searches/new/", **fields):
    return desk.session(by).submit(path, **{"name": "Lookups", "q": "tool:lookup"} | fields)


def fail(desk, message):
    desk.run(call("lookup"), answers={"lookup": [f"Error: {message}"]}).until("completed")


def told(desk):
    desk.pass_time(minutes=2)
    watch.look_at_all()
    return [senders.sentence(each) for each in Notice.objects.order_by("created_at")]


def test_a_search_is_private_unless_shared_and_only_its_owner_changes_it(desk):
    assert save(desk, "viewer", name="<i>Mine</i>").status_code == 302
    assert save(desk, is_shared="yes").status_code == 302
    assert "&lt;i&gt;Mine" in desk.page("/runs/", "viewer") and "Lookups" in desk.page(
        "/runs/", "viewer"
    )
    assert "Mine" not in desk.page("/searches/", "admin")
    assert "Lookups" not in desk.page("/runs/", "agent")
    (path,) = re.findall(r'href="(/searches/\w+/edit/)"', desk.page("/searches/", "operator"))
    assert desk.session("approver").get(path).status_code == 403
    assert save(desk, "approver", path, revision=1, remove="yes").status_code == 403
    assert save(desk, path=path, revision=1, name="Renamed").status_code == 302
    assert save(desk, path=path, revision=1, remove="yes").status_code == 409
    assert save(desk, path=path, revision=2, remove="yes").status_code == 302
    assert "Renamed" not in desk.page("/searches/", "operator")


@pytest.mark.parametrize(
    ("by", "fields", "words"),
    [
        ("operator", {"q": "colour:red"}, "There is no filter colour"),
        ("operator", {"name": " "}, "Give the search a name"),
        ("operator", {"limit": 3}, "Share a search that notifies"),
        ("operator", {"q": "word", "limit": 1000, "is_shared": "yes"}, "from 0 to 999"),
        ("viewer", {"is_shared": "yes"}, "may not"),
    ],
)
def test_a_bad_one_is_refused_with_what_was_typed(desk, by, fields, words):
    answer = save(desk, by, **fields)
    assert answer.status_code in (403, 422) and words in answer.text
    assert f'value="{fields.get("q", "tool:lookup")}"' in answer.text


def test_a_search_for_a_group_outlasts_the_run_that_it_names_the_group_by(desk):
    for message in ("gone", "gone", "shut"):
        fail(desk, message)
    _, second, first = desk.search("")
    (made,) = desk.list(f"/runs/{first}/calls")
    save(desk, q=f"failure:{made['id']} tool:lookup")
    desk.session("admin").submit(f"/runs/{first}/erase/")
    q = SavedSearch.objects.get().q
    assert desk.search(q) == [second] and q.endswith(" tool:lookup")
    desk.session("admin").submit(f"/runs/{second}/erase/")
    assert "Choose the group again" in desk.page(f"/runs/?q={SavedSearch.objects.get().q}")


def test_only_the_group_follows_an_erased_run_and_no_other_filter(desk):
    runs = [desk.run(Http(status=400)) for _ in range(2)]
    for run in runs:
        run.until("failed")
    erased, other = (run.id for run in runs)
    save(desk, q=f"failure:{erased} -{erased}")
    desk.session("admin").submit(f"/runs/{erased}/erase/")
    assert SavedSearch.objects.get().q == f"failure:{other} -{erased}"


def test_channels_hear_once_of_a_new_group_and_of_passing_the_limit(desk):
    fail(desk, "order 1 is gone")
    save(desk, is_shared="yes", tells_of_groups="yes", limit=2)
    fail(desk, "order 2 is gone")
    assert told(desk) == []

    fail(desk, "the secret store is shut")
    expected = [
        "A new kind of failure has appeared in the search Lookups",
        "The search Lookups has passed its limit of 2 runs",
    ]
    assert told(desk) == expected
    fail(desk, "the secret store is shut")
    assert told(desk) == expected
    assert "secret" not in str(list(Notice.objects.values("facts")))
    assert "the secret store is shut" in desk.page(senders.path(Notice.objects.first()), "viewer")
    assert "Lookups" in desk.page("/settings/notifications/")
