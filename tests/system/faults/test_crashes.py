"""Real processes are killed, frozen and restarted."""

import signal
import subprocess
import sys
import threading

import pytest
import redis

from tests.harness.basics import eventually, is_alive
from tests.harness.desk import environment
from tests.harness.outside import Http, call, completion

SEND_AGAIN = """
import sys, django
django.setup()
from agentdesk.runtime.dispatch import tasks
for _ in range(20):
    tasks.advance.delay(sys.argv[1])
    tasks.execute.delay(sys.argv[2])
"""


@pytest.fixture
def desk(own_desk):
    return own_desk.edit_settings("lease_s = 30", "lease_s = 2").start()


@pytest.fixture
def cluster(open_desk):
    with open_desk("postgres") as desk:
        yield desk.edit_settings("lease_s = 30", "lease_s = 2").start()


def restart(desk):
    desk.kill()
    if not desk.embedded:
        with redis.from_url(desk.variables["REDIS_URL"]) as broker:
            broker.flushdb()
    desk.start()


def test_a_worker_killed_after_the_effect_leaves_the_call_unknown(desk, tmp_path):
    marker = tmp_path / "marker"
    python = desk.run(call("linger", marker=str(marker))).approve()
    answers = {name: [Http(after=threading.Event())] for name in ("refund", "lookup")}
    http = desk.run(call("refund", amount=1), answers=answers).approve()
    read = desk.run(call("lookup"), answers=answers)
    eventually(lambda: http.script.effects and read.script.effects)
    pids = eventually(lambda: marker.exists() and marker.read_text().split())

    restart(desk)

    eventually(lambda: not any(is_alive(int(pid)) for pid in pids), "the orphans to die")
    for run in (python, http):
        run.until("waiting")
        assert (run.statuses, run.calls[0]["error"]["type"]) == (["unknown"], "worker_lost")
        assert desk.settle(run.calls[0], "retry").status_code == 409
        assert desk.settle(run.calls[0], "succeeded").status_code == 200
        run.until("completed")
    assert (marker.read_text().split(), len(http.script.effects)) == (pids, 1)
    read.until("completed")
    assert (read.statuses, len(read.script.effects)) == (["succeeded"], 2)


def test_a_pending_request_and_an_unanswered_turn_survive_a_restart(desk):
    waiting = desk.run(call("refund", amount=1))
    (request,) = waiting.pending()
    thinking = desk.run(Http(after=threading.Event()), "Second try.")
    eventually(lambda: thinking.script.requests)

    restart(desk)

    assert desk.list("/approvals", status="pending") == [request]
    assert 'aria-label="1 waiting"' in desk.page("/approvals/count/")
    desk.decide(request)
    waiting.until("completed")
    assert len(waiting.script.effects) == 1
    assert thinking.until("completed")["answer"] == "Second try."


def test_a_tool_and_a_model_may_outlast_the_lease(desk):
    release = threading.Event()
    tool = desk.run(
        call("refund", amount=1), answers={"refund": [Http("", after=release)]}
    ).approve()
    model = desk.run(Http(completion("Slow."), after=release))
    eventually(lambda: tool.script.effects and model.script.requests)

    assert desk.get(tool.path, wait=5, status="running")["status"] == "running"
    release.set()
    tool.until("completed")
    assert (tool.statuses, len(tool.script.effects)) == (["succeeded"], 1)
    assert model.until("completed")["answer"] == "Slow."
    assert len(model.script.requests) == 1


def test_a_stop_signal_lets_a_running_tool_finish(desk):
    release = threading.Event()
    run = desk.run(
        call("refund", amount=1), answers={"refund": [Http("", after=release)]}
    ).approve()
    eventually(lambda: run.script.effects)

    desk.worker.terminate()
    with pytest.raises(subprocess.TimeoutExpired):
        desk.worker.wait(13)  # A model turn would have been given up by now.
    release.set()
    assert desk.worker.wait() == 0
    restart(desk)
    run.until("completed")
    assert run.statuses == ["succeeded"]


def test_a_run_that_keeps_losing_its_worker_fails(open_desk):
    with open_desk("sqlite") as desk:
        desk.edit_settings("lease_s = 30", "lease_s = 1").start()
        run = desk.run(*[Http(after=threading.Event())] * 5)
        for attempt in (1, 2, 3):
            eventually(lambda attempt=attempt: len(run.script.requests) == attempt)
            restart(desk)
        assert run.until("failed")["stop_reason"] == "worker_lost"


def test_a_decision_whose_message_is_lost_still_runs_once(cluster):
    run = cluster.run(call("refund", amount=1))
    (request,) = run.pending()
    cluster.worker.kill()
    assert cluster.decide(request).status_code == 200

    restart(cluster)
    run.until("completed")
    assert len(run.script.effects) == 1


def test_messages_delivered_many_times_to_two_workers_run_once(cluster):
    cluster.spawn("worker")
    eventually(lambda: cluster.output.count("The worker is running") == 2)
    release = threading.Event()
    run = cluster.run(call("refund", amount=1), answers={"refund": [Http("", after=release)]})
    (request,) = run.pending()
    variables = {"DJANGO_SETTINGS_MODULE": "agentdesk.settings"} | cluster.variables

    def send_again():
        program = [sys.executable, "-c", SEND_AGAIN, run.id, request["call"]]
        subprocess.run(program, env=environment(cluster.home, **variables), check=True)

    send_again()
    assert (run.pending(), run.script.effects) == ([request], [])
    workers = cluster.processes[1:]
    for worker in workers:
        worker.send_signal(signal.SIGSTOP)
    cluster.decide(request)
    send_again()  # so that both wake to a queue full of the same approved call
    for worker in workers:
        worker.send_signal(signal.SIGCONT)
    eventually(lambda: run.script.effects)
    send_again()
    release.set()
    run.until("completed")
    assert (len(run.script.effects), len(run.script.requests)) == (1, 2)


def test_a_thawed_worker_adds_no_turn_and_rewrites_no_history(cluster):
    release = threading.Event()
    thinking = cluster.run(Http(completion(call("lookup")), after=release), "From the second.")
    answers = [{"refund": [Http("paid", after=release)]} for _ in range(2)]
    settled, unsettled = (
        cluster.run(call("refund", amount=1), answers=a).approve() for a in answers
    )
    eventually(lambda: thinking.script.requests and settled.script.ran() and unsettled.script.ran())

    frozen = cluster.worker
    frozen.send_signal(signal.SIGSTOP)
    release.set()
    cluster.spawn("worker")
    assert thinking.until("completed")["answer"] == "From the second."
    settled.until("waiting")
    unsettled.until("waiting")
    cluster.settle(settled.calls[0], "failed")
    settled.until("completed")
    frozen.send_signal(signal.SIGCONT)

    late = eventually(lambda: [step for step in settled.steps if step["kind"] == "notice"])
    assert (late[0]["result"], settled.statuses) == ("paid", ["failed"])
    unsettled.completes()
    assert unsettled.script.heard == ["paid"]
    assert [step["kind"] for step in thinking.steps] == ["message", "turn"]
