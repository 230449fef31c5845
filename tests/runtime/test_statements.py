"""What the standard job of the benchmarks costs the database: a read, an L3 call and an answer."""

import re

from django.db import connection
from django.test.utils import CaptureQueriesContext

from agentdesk.accounts.actions import find_user
from agentdesk.runtime import actions, decisions
from approvals.models import Request
from benchmarks import jobs


def count_job(desk):
    """Returns the statements other than BEGIN and COMMIT, and how many commits there were."""
    person = find_user("approver").as_actor()

    def drain():
        while desk.messages:
            desk.step()

    with CaptureQueriesContext(connection) as before_deciding:
        run = actions.start_run("job", "Do the job.", {}, actor=person)
        drain()
    request = Request.objects.select_related("call__run").get(call__run=run)
    with CaptureQueriesContext(connection) as after:
        decisions.decide(request, approve=True, digest=request.digest, actor=person)
        drain()
    run.refresh_from_db()
    assert run.status == "completed"
    assert [call.status for call in run.calls.all()] == ["succeeded", "succeeded"]

    statements, commits, in_transaction = [], 0, False
    for query in (*before_deciding, *after):
        if (verb := re.match(r"\w+", query["sql"])[0]) in ("BEGIN", "COMMIT"):
            in_transaction, commits = verb == "BEGIN", commits + (verb == "COMMIT")
        else:
            statements.append(query["sql"])
            commits += verb != "SELECT" and not in_transaction
    return statements, commits


def test_the_standard_job_takes_few_statements_and_commits(blank_desk):
    blank_desk.settings_file.write_text(jobs.SETTINGS)
    (blank_desk.home / "tools.py").write_text(jobs.TOOLS)
    count_job(blank_desk.start())  # A process reads the settings' text only once.
    statements, commits = count_job(blank_desk)
    assert (len(statements), commits) == (90, 9), "\n".join(statements)
