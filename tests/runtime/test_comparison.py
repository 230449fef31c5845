"""What a replay is said to have done, on its pages and by the command."""

import pytest

from tests.harness.driver import Run
from tests.harness.outside import Http, call

LOOKUP, REFUND = call("lookup", q=1), call("refund", amount=500)


def completed(run):
    run.until("completed")
    return run


def imported(desk, **more):
    script = desk.outside.script()
    messages = [
        {"role": "user", "content": f"Look. {script.key}"},
        {"role": "assistant", "tool_calls": [LOOKUP]},
        {"role": "tool", "tool_call_id": LOOKUP["id"], "content": "3 rows"},
        {"role": "assistant", "content": "Found."},
    ]
    desk.upload([{"messages": messages} | more])
    return Run(desk, desk.search(script.key)[0], script)


@pytest.mark.parametrize(
    ("edit", "ran"), [({"arguments": {"amount": 70, "method": "card"}}, 70), ({}, 500)]
)
def test_calls_that_were_edited_differently_differ(desk, edit, ran):
    old = completed(desk.run(REFUND, "Paid.").approve(arguments={"amount": 50, "method": "card"}))
    new = completed(old.replay("live", REFUND, "Paid.").approve(**edit))

    (found,) = new.differences
    assert found["before"].endswith("(with amount = 50)") and not found["wording_only"]
    assert found["after"].endswith(f"(with amount = {ran})")
    assert "The runs differ in 1 place." in desk.page(f"{new.path}/compare/")


def test_calls_that_were_edited_alike_do_not(desk):
    old = completed(desk.run(REFUND).approve(arguments={"amount": 50, "note": "x"}))
    new = completed(old.replay("live", REFUND).approve(arguments={"note": "x", "amount": 50}))
    assert new.differences == []


def test_another_default_makes_another_call(desk):
    old = completed(desk.run(REFUND).approve())
    desk.apply('default = "card"', 'default = "delete"')
    (found,) = old.replay("recorded").differences
    assert found["after"].endswith('(with method = "delete")')


def test_a_fallback_with_the_same_result_is_another_deed(desk):
    desk.apply("[tools.lookup]\n", '[tools.lookup]\nfallback = ["impatient_read"]\n')
    old = completed(desk.run(LOOKUP, answers={"lookup": [Http("", 500)]}))
    (found,) = completed(old.replay("live", LOOKUP)).differences
    assert found["before"].endswith('(then impatient_read {"q":1})')
    assert found["after"].endswith("(then nothing else)")
    assert completed(old.replay("dry", LOOKUP)).differences == []


def test_the_prompt_the_model_and_the_tools_are_compared_but_fail_no_test(desk):
    old = completed(desk.run(LOOKUP))
    assert "No differences." in desk.page(f"{completed(old.replay('dry', LOOKUP)).path}/compare/")
    desk.edit_settings('model = "loopback"', 'model = "larger"\noptions = { temperature = 0 }')
    desk.edit_settings("Refund an order.", "Pay back.").apply('["hidden"]', '["ticket"]')

    old.script.replies = [LOOKUP]
    told = desk.command("replay", old.id, "--mode", "dry", "--system", "Be brief.")
    assert (told.returncode, told.stdout.splitlines()[1:4]) == (
        0,
        [
            "  ~ another prompt",
            '  ~ another model: asked for loopback → larger, options {} → {"temperature":0}',
            "  ~ other tools: ticket removed, refund changed, hidden added",
        ],
    )
    page = " ".join(desk.page(f"/runs/{told.stdout.split()[3]}/compare/").split())
    assert "had another prompt, another model and other tools." in page
    assert "No differences" not in page


def test_what_a_recording_lacks_is_unknown_and_no_difference(desk):
    new = completed(imported(desk).replay("dry", LOOKUP, "Found.", agent="support"))
    page = desk.page(f"{new.path}/compare/")
    assert (page.count("the first run does not record it"), "another prompt" in page) == (3, False)


def test_an_erased_run_is_not_said_to_be_the_same_or_to_differ(desk):
    one, other = (completed(desk.run()) for _ in range(2))
    desk.command("erase", one.id)
    assert "cannot be compared" in desk.page(f"{other.path}/compare/?with={one.id}")


def test_a_recording_without_declarations_asks_for_an_agent(desk):
    old = imported(desk)
    refusal = old.post("replay", {"mode": "dry", "model": "main"})
    assert (refusal.status_code, "Name an agent" in refusal.text) == (422, True)
    assert "a dry replay needs an agent" in desk.page(f"{old.path}/replay/")
    told = desk.command("replay", old.id, "--mode", "dry", "--model", "main")
    assert (told.returncode, told.stdout) == (1, "0 of 0 runs differed. 1 could not be replayed.\n")
    assert old.script.requests == []

    completed(old.replay("dry", LOOKUP, "Found.", agent="support"))
    offered = {t["function"]["name"]: t["function"] for t in old.script.requests[0]["tools"]}
    assert offered["refund"]["description"] == "Refund an order. Moves money."


def test_a_replay_that_took_another_path_is_shown_as_no_failure(desk):
    old = completed(desk.run(LOOKUP))
    old.script.replies = [call("lookup", q=2)]
    told = desk.command("replay", old.id, "--mode", "dry")
    new = Run(desk, told.stdout.split()[3])

    assert [desk.get(new.path)[key] for key in ("status", "stop_reason")] == ["failed", "diverged"]
    assert (told.returncode, "fail" in told.stdout) == (1, False)
    assert told.stdout.endswith("1 of 1 run differed. 1 took another path than the recording.\n")
    for path in (f"{new.path}/", f"{new.path}/compare/", f"{old.path}/", "/runs/"):
        page = desk.page(path)
        assert "badge is-diverged" in page
        assert not any(mark in page for mark in ("is-failed", "has-error", "Why it failed"))
    assert 'agentdesk_runs{status="failed"} 0.0' in desk.api("GET", "/metrics").text


def test_the_command_replays_what_a_search_finds(desk):
    found, _ = completed(desk.run(LOOKUP)), completed(desk.run())
    told = desk.command("replay", "--query", "tool:lookup")
    assert (told.returncode, told.stdout.split()[1]) == (0, found.id)
    assert told.stdout.endswith("0 of 1 run differed.\n")
    again = desk.command("replay", "-q", "tool:lookup -mode:recorded,dry")
    assert again.stdout.endswith("0 of 1 run differed.\n")
    nothing = desk.command("replay", "--query", "tool:refund")
    assert (nothing.returncode, "No run matches" in nothing.stderr) == (1, True)
    for words in ([], [found.id, "--query", "tool:lookup"]):
        assert desk.command("replay", *words).returncode == 2
