"""What the standard job of the benchmarks costs the database: a read, an L3 call and an answer."""

from django.db import connection
from django.test.utils import CaptureQueriesContext

from agentdesk.accounts.actions import find_user
from agentdesk.runtime import actions, decisions
from approvals.models import Request
from benchmarks import jobs


def count_job(desk):
    """Returns the statements other than BEGIN and COMMIT, and how many commits there were."""
    person = find_user("approver").as_actor()
    statements, lone_writes = [], []

    def note(execute, sql, *more):
        if not sql.startswith("BEGIN"):
            statements.append(sql)
            lone_writes.append(not (connection.in_atomic_block or sql.startswith("SELECT")))
        return execute(sql, *more)

    def drain():
        while desk.messages:
            desk.step()

    with CaptureQueriesContext(connection) as before, connection.execute_wrapper(note):
        run = actions.start_run("job", "Do the job.", {}, actor=person)
        drain()
    request = Request.objects.select_related("call__run").get(call__run=run)
    with CaptureQueriesContext(connection) as after, connection.execute_wrapper(note):
        decisions.decide(request, approve=True, digest=request.digest, actor=person)
        drain()
    run.refresh_from_db()
    assert run.status == "completed"
    assert [call.status for call in run.calls.all()] == ["succeeded", "succeeded"]

    commits = sum(query["sql"] == "COMMIT" for query in (*before, *after))
    return statements, commits + sum(lone_writes)


def test_the_standard_job_takes_few_statements_and_commits(blank_desk):
    blank_desk.settings_file.write_text(jobs.SETTINGS)
    (blank_desk.home / "tools.py").write_text(jobs.TOOLS)
    count_job(blank_desk.start())  # A process reads the settings' text only once.
    statements, commits = count_job(blank_desk)
    assert (len(statements), commits) == (90, 9), "\n".join(statements)
