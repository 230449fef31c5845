"""The log's sentences say what an auditor would ask next, and lead to what they name by id."""

import re

from agentdesk.experiments.models import Case
from agentdesk.searches.models import SavedSearch
from tests.harness.invitations import join
from tests.harness.outside import call


def test_a_search_is_named_only_while_it_exists_and_the_reader_may_see_it(desk):
    operator = desk.session("operator")
    operator.submit("/searches/new/", name="My hunch", q="refund")
    operator.submit("/searches/new/", name="<b>Lookups", q="tool:lookup", is_shared="yes")
    shared = SavedSearch.objects.get(is_shared=True).id
    page = desk.page("/audit/", "auditor")
    assert f"saved the search {shared}, and shared it" in page
    assert re.findall(r'href="/searches/(\w+)/">(.*?)<', page) == [
        (shared, "Now named “&lt;b&gt;Lookups”")
    ]
    assert "Lookups" not in str(desk.sql("SELECT line FROM traces_auditrecord"))

    operator.submit(f"/searches/{shared}/edit/", revision=1, remove="yes")
    assert "Lookups" not in desk.page("/audit/", "auditor")


def test_a_case_and_an_experiment_are_linked_until_their_suite_is_removed(desk):
    desk.run(call("refund", amount=5), "Done.").approve().completes()
    desk.api("POST", "/suites", {"name": "refunds", "q": "tool:refund"})
    experiment = desk.api("POST", "/suites/refunds/experiments", {}).json()["id"]
    case = Case.objects.first().id
    desk.session("admin").submit(f"/cases/{case}/", remove="yes")
    paths = [f"/cases/{case}/", f"/experiments/{experiment}/"]
    page = desk.page("/audit/", "auditor")
    assert all(f'href="{path}"' in page and desk.page(path, "auditor") for path in paths)

    desk.api("POST", f"/experiments/{experiment}/cancel")
    assert desk.session("admin").submit("/suites/refunds/remove/").status_code == 302
    assert not any(path in desk.page("/audit/", "auditor") for path in paths)


def test_the_sentences_about_accounts_say_what_was_given(desk):
    join(desk, "new", "viewer", groups="finance, on-call")
    desk.session("admin").submit("/tokens/", days=7, read_only="on")
    said = "\n".join(record["summary"] for record in desk.list("/audit"))
    assert "admin added the account new as viewer, in finance and on-call\n" in said
    assert "new changed the account new: a new password\n" in said
    assert "for admin, for reading only, to last 7 days\n" in said


def test_a_refused_address_reads_without_the_syntax_of_its_route(desk):
    desk.session("viewer").get("/settings/people/admin/")
    assert "was refused GET /settings/people/…/ (403)" in desk.page("/audit/")
