"""Calls that race for one limit, on a real desk."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from tests.harness.driver import Run

SETTINGS = """
[agents.till]
tools = ["pay", "pay_later"]
[tools]
pay = { risk = "L1" }
pay_later = { risk = "L3" }
[[rules]]
name = "limit"
when = "args.amount + recent(tool, '1h', args.order).map(c, c.args.amount).sum() > 500"
deny = "Too much."
"""
RACERS = 4


def together(work, items):
    start = Barrier(len(items))
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(lambda item: (start.wait(), work(item))[1], items))


def test_exactly_one_of_the_calls_that_race_gets_through(own_desk):
    desk = own_desk.replace_settings(SETTINGS).start()

    def submit(arguments, tool="pay"):
        body = {"agent": "till", "tool": tool, "arguments": arguments}
        return desk.api("POST", "/calls", body, by="operator").json()

    def edit_and_claim(made):
        (request,) = Run(desk, made["run"]).pending()
        decided = desk.decide(request, arguments=made["arguments"] | {"amount": 400})
        assert decided.status_code in (200, 422), decided.text
        desk.api("POST", f"/calls/{made['id']}/claim", by="operator")
        return desk.get(f"/calls/{made['id']}")["status"]

    for order in range(4):
        arguments = {"order": order, "amount": 400}
        admitted = [each["status"] for each in together(submit, [arguments] * RACERS)]
        assert sorted(admitted) == ["approved"] + ["denied"] * (RACERS - 1)
        for asked in (arguments, {"order": f"edited-{order}", "amount": 1}):
            waiting = [submit(asked, "pay_later") for _ in range(RACERS)]
            assert together(edit_and_claim, waiting).count("running") == 1
    assert "0 calls would be treated otherwise." in desk.command("policy", "test").stdout
    assert "Traceback" not in desk.output
