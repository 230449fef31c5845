"""Under the settings that were in force, neither a back-test nor a replay finds any difference.

Runs are random, and so is the order in which workers, callers and people act on them. Each rule
hangs on a checksum of all that it can see, so a wrong status, argument or requester flips it.
"""

import json
import os

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from agentdesk.runtime import backtest, in_force
from agentdesk.runtime.dispatch.sweep import Sweep
from agentdesk.settings_file import reader
from approvals.policy import Rule
from tests.harness.driver import Run
from tests.harness.outside import Http, call
from traces.actors import SHELL
from traces.models import Call
from traces.models import Run as RunRow

SETTINGS = """
[server]
idle_s = 200
[models.main]
provider = "openai-chat"
model = "loopback"
base_url = "$outside/v1"

[agents.support]
model = "main"
tools = ["*"]
escalate_after = 2
max_steps = 30
[agents.elsewhere]
tools = ["*"]
undeclared_tools = true
max_calls = 6

[tools]
look = { risk = "L1", url = "$outside/tools/look", retries = 1 }
send = { risk = "L2", url = "$outside/tools/send", fallback = ["spare"], timeout_s = 5 }
pay = { risk = "L3", url = "$outside/tools/pay", check = "$outside/reads/may", timeout_s = 5 }
store = { risk = "L2", python = "storing:store", fallback = ["spare"] }
[tools.spare]
risk = "L2"
url = "$outside/tools/spare"
idempotent = true
retries = 1
parameters.properties.n = {}
"""
STORING = """
from typing import Annotated
from pydantic import AfterValidator

def not_three(n):
    assert n != 3
    return n

def store(n: Annotated[int, AfterValidator(not_three)], note: str = "none"):
    if n < 2:
        raise RuntimeError("The disk is full.")
    return "Stored."
"""
WEIGHTS = (
    "{'pending': 1, 'approved': 2, 'running': 3, 'succeeded': 4, 'failed': 5, 'unknown': 6, "
    "'L1': 0, 'L2': 8, 'L3': 17}"
)
CHECKSUM = (
    f"args.n + size(user) + size(cwd) + sum(calls.map(c, {WEIGHTS}[c.status] + {WEIGHTS}[c.risk]"
    " + c.args.n + size(c.cwd)))"
)
EFFECTS = [
    ({"deny": "No."}, 11),
    ({"approvals": 2}, 7),
    ({"groups": ["finance"]}, 13),
    ({"risk": "L2"}, 5),
    ({"risk": "L3"}, 17),
    ({"expires_s": 100}, 3),
]
ANSWERS = [
    *["Fine."] * 3,
    Http("No.", 400),
    Http("Later.", 503, {"Retry-After": "1"}),
    Http(status=None),
]
APPROVERS = ["approver", "finance-approver", "admin"]

random_runs = settings(
    max_examples=int(os.environ.get("RETRIAL_RUNS", 6)),
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


@pytest.fixture
def desk(blank_desk):
    return blank_desk.replace_settings(SETTINGS).declare("", storing=STORING).start()


def apply_random_rules(desk, dice):
    def rule(name, effect, test):
        return Rule(name=name, when=f"({CHECKSUM}) % {test}", **effect)

    rules = [
        rule(f"r{number}", effect, f"{modulus} == {dice.randrange(modulus)}")
        for number, (effect, modulus) in enumerate(EFFECTS)
        if dice.random() < 0.7
    ]
    rules.append(rule("confirm", {"auto_confirm": True}, f"{dice.choice([2, 3, 9])} != 0"))
    if not hasattr(desk, "loaded"):
        desk.loaded = reader.load(desk.settings_file)
    config = desk.loaded.config.model_copy(update={"rules": rules})
    in_force.apply(reader.Loaded(**vars(desk.loaded) | {"config": config}), actor=SHELL)


def proposal(dice, *more_tools):
    tool = dice.choice(["look", "send", "send", "spare", "pay", "store", "nonesuch", *more_tools])
    n = dice.randrange(4)
    odd = [
        "{",
        {"n": n, "note": "Not for the fallback."},
        {"n": n, "note": "[… truncated: 5 of 9 characters left out …]"},
    ]
    return tool, dice.choice([{"n": n}] * 20 + odd)


def give_answers(script, dice):
    for tool in ("look", "send", "spare", "pay"):
        script.answers[tool] = dice.choices(ANSWERS, k=12)
    script.answers["may"] = dice.choices([{"ok": True}] * 7 + [{"reason": "Not now."}], k=30)


def let_something_happen(desk, run, dice):
    """One thing that a worker, a person or the clock might do next. It may well be refused."""
    if desk.messages and dice.random() < 0.75:
        desk.messages.rotate(dice.randrange(len(desk.messages)))
        return desk.step()
    waiting = list(Call.objects.open().filter(run=run.id, status__in=["pending", "unknown"]))
    if not waiting or dice.random() < 0.1:
        desk.pass_time(dice.choice([2, 2, 2, 120]))
        return Sweep("tests")()
    chosen, person = dice.choice(waiting), dice.choice(APPROVERS)
    if chosen.status == "unknown":
        desk.pass_time(6)
        return desk.settle({"id": chosen.id}, dice.choice(["succeeded", "failed", "retry"]))
    if not hasattr(chosen, "request"):
        return None
    request = vars(chosen.request)
    path = f"/approvals/{request['id']}"
    if chosen.is_help_request:
        return desk.api("POST", f"{path}/help", {"guidance": "Go on."}, by=person)
    match dice.choice(["approve"] * 6 + ["edit", "edit", "reject", "reject", "grant", "interrupt"]):
        case "edit":
            desk.decide(request, by=person, arguments={"n": dice.randrange(6)})
        case "grant":
            form = {"digest": request["digest"], "uses": dice.randint(1, 3), "minutes": 5}
            desk.session(person).submit(f"{path}/decide/", decision="grant", **form)
        case "interrupt":
            run.post("messages", {"input": "Wait.", "interrupt": True}, by=person)
        case decision:
            desk.decide(request, decision, by=person)
    return None


def play(desk, run, dice):
    for _ in range(300):
        let_something_happen(desk, run, dice)
        if RunRow.objects.get(pk=run.id).ended_at:
            break


def assert_no_difference(desk, run, tmp_path):
    desk.work()
    report = backtest.backtest(in_force.current().config, [run.id])
    assert (report.alarms, report.changes) == ([], []), story(run)
    assert run.replay("recorded").differences == [], story(run)
    late_step = run.steps[len(run.steps) // 2]["id"]
    assert run.replay("recorded", from_step=late_step).differences == [], story(run)

    exported = json.loads(desk.export(run=run.id)) | {"id": "from-another-desk"}
    (file := tmp_path / "run.jsonl").write_text(json.dumps(exported))
    replayed = desk.command("replay", file)
    assert (replayed.returncode, run.id in replayed.stdout) == (0, False), replayed.stdout
    assert "0 of 1 run differed" in replayed.stdout


def story(run):
    keys = ("kind", "call", "decision", "status", "again", "error", "by", "calls")
    return "\n".join(str({k: step[k] for k in keys if step.get(k)}) for step in run.steps)


@random_runs
@given(dice=st.randoms(use_true_random=True))
def test_runs_of_the_desks_own_loop(desk, tmp_path, dice):
    apply_random_rules(desk, dice)

    def turn():
        return [call(*proposal(dice)) for _ in range(dice.randint(1, 4))]

    replies = [turn(), turn(), "Done.", turn(), "Done again."]
    run = desk.run(*replies)
    give_answers(run.script, dice)
    play(desk, run, dice)
    if dice.random() < 0.7:
        run.post("messages", {"input": "More."}, by=dice.choice(APPROVERS))
        play(desk, run, dice)
    assert_no_difference(desk, run, tmp_path)

    said = [step["kind"] for step in run.steps if step["kind"] in ("message", "turn")]
    interrupted = any(step.get("text") == "Wait." for step in run.steps)
    if desk.get(run.path)["status"] == "completed" and not interrupted:
        dry = run.replay("dry", *replies[: said.count("turn")])
        dry.until("completed")
        assert dry.differences == [], story(run)

    fork = run.replay("live", turn(), "Done.", from_step=dice.choice(run.steps)["id"])
    play(desk, fork, dice)
    assert_no_difference(desk, fork, tmp_path)


@random_runs
@given(dice=st.randoms(use_true_random=True))
def test_runs_of_an_agent_elsewhere(desk, tmp_path, dice):
    apply_random_rules(desk, dice)
    script, run, made = desk.outside.script(), None, []
    give_answers(script, dice)
    for _ in range(40):
        if not made or (len(made) < 8 and dice.random() < 0.3):
            tool, arguments = proposal(dice, "theirs", "theirs")
            body = {"tool": tool, "arguments": arguments, "agent": "elsewhere"}
            body["cwd"] = dice.choice(["", "/a", "/a/b/"])
            body |= {"run": run.id} if run else {"context": {"script": script.key}}
            answer = desk.api("POST", "/calls", body, by="operator")
            assert answer.status_code == 201, answer.text
            made.append(answer.json()["id"])
            run = Run(desk, answer.json()["run"])
        elif dice.random() < 0.4:
            acts = [("claim", None)] * 4 + [("result", {"result": 1}), ("result", {"error": "No."})]
            action, body = dice.choice([*acts, ("cancel", None)])
            desk.api("POST", f"/calls/{dice.choice(made)}/{action}", body, by="operator")
        else:
            let_something_happen(desk, run, dice)
    assert_no_difference(desk, run, tmp_path)
    run.post("cancel")
