"""Importing and exporting, by command and by page."""

import json
import uuid
from collections import Counter

from tests.harness.basics import shared_data
from tests.harness.outside import call
from traces.actors import SHELL
from traces.fields import new_id
from traces.importing import arrivals
from traces.models import Run
from traces.recording import RecordedCall, RecordedStep, Recording


def chat(text, **more):
    return {"messages": [{"role": "user", "content": text}]} | more


def test_every_public_file_gives_the_expected_runs_and_calls_once(blank_desk):
    expected = json.loads(shared_data("expected.json").read_text())["files"]
    paths = [shared_data(name) for name in expected]
    imported = blank_desk.command("import", *paths)
    assert imported.returncode == 0, imported.stderr

    for line, counts in zip(imported.stdout.splitlines(), expected.values(), strict=True):
        assert f"imported {counts['runs']} run" in line
        assert f"with {counts['tool_calls']:,} call" in line
    by_name = sum((Counter(each["tool_calls_by_name"]) for each in expected.values()), Counter())
    assert dict(blank_desk.sql("SELECT tool, count(*) FROM traces_call GROUP BY tool")) == by_name
    assert blank_desk.command("import", *paths).stdout.count("imported 0 runs with 0 calls") == len(
        paths
    )

    desk = blank_desk.start()
    assert (
        len(desk.search("agent:unnamed reward:1 mia_li_3668"))
        == 0
        < len(desk.search("reward:<1 mia_li_3668"))
    )
    assert len(desk.search("agent:retail call:failed")) > 0
    for run in desk.list("/runs", q="-reward:>=0")[::6]:
        assert "nothing in it was run or approved on this desk" in desk.page(f"/runs/{run['id']}/")
    assert 'class="count"' not in desk.page("/?period=year")


def test_bad_records_are_named_and_good_ones_land(desk, tmp_path):
    word = f"w{uuid.uuid4().hex}"
    nameless = {"messages": [{"role": "assistant", "tool_calls": [{"id": "x"}]}]}
    lines = [chat(word), '{"messages": [', {"unrelated": 1}, [chat(word), nameless], chat(word)]
    file = tmp_path / "mixed.jsonl"
    file.write_text(
        "\n".join(each if isinstance(each, str) else json.dumps(each) for each in lines)
    )

    done = desk.command("import", file, tmp_path / "absent.json")
    assert done.returncode == 1
    for problem in [
        "mixed.jsonl, line 2: it is not valid JSON",
        "mixed.jsonl, line 3: it holds no conversation",
        "mixed.jsonl, line 4, item 2: one of its tool calls names no function",
        "absent.json: No such file",
    ]:
        assert problem in done.stderr
    assert len(desk.search(word)) == 3
    assert "imported 0 runs with 0 calls; 3 already here; refused 3 records" in desk.upload(
        file.read_bytes()
    )


def test_a_log_with_a_message_to_a_line_is_one_run(desk):
    word = f"w{uuid.uuid4().hex}"
    said = [
        {"type": role, "message": {"role": role, "content": word}} for role in ("user", "assistant")
    ]
    assert "imported 1 run with 0 calls;" in desk.upload([{"type": "summary"}, *said])


def test_the_chat_export_is_the_conversation_and_imports_again(desk):
    run = desk.run(call("lookup"), "Done.")
    run.until("completed")
    exported = desk.export("openai-chat", run=run.id)
    answer = {"role": "assistant", "content": "Done."}
    assert json.loads(exported)["messages"] == [*run.script.requests[-1]["messages"], answer]
    assert "imported 1 run with 1 call." in desk.upload(exported)


def test_an_export_of_a_later_version_is_refused(desk):
    assert "this desk reads 1" in desk.upload([{"agentdesk_run": 2}])


def test_a_log_gives_a_run_for_each_session_and_names_its_bad_lines(desk):
    word = f"w{uuid.uuid4().hex}"
    log = [{"sessionId": s, "message": {"role": "user", "content": f"{word} {s}"}} for s in "aba"]
    log += [{"type": "summary"}, {"sessionId": "a", "role": "assistant", "tool_calls": [{}]}]
    report = desk.upload(log)
    for words in ("imported 2 runs", "passed over 1 other line", "line 5: one of its tool calls"):
        assert words in report.lower()


def test_a_failed_result_leaves_as_it_came(desk):
    word = f"w{uuid.uuid4().hex}"
    turn = {"role": "assistant", "tool_calls": [call("a", id="a"), call("b", id="b")]}
    failed = {"role": "tool", "tool_call_id": "a", "content": "no funds", "is_error": True}
    desk.upload([{"messages": [*chat(word)["messages"], turn, failed]}])
    *_, first, second = json.loads(desk.export("openai-chat", q=word))["messages"]
    assert (first["content"], "no_recording" in second["content"]) == ("no funds", True)


def test_odd_bodies_that_were_stored_before_imports_refused_them_still_open(desk):
    word = f"w{uuid.uuid4().hex}"
    message = RecordedStep("message", {"text": word, "by": 5, "status": "failed", "context": "no"})
    odd = {"model": ["m"], "agent": 7, "decision": "approve", "retry_in_s": "soon"}
    turn = RecordedStep("turn", {"text": "", "calls": [{"name": "a", "arguments": "{}"}]} | odd)
    ended_by_a_message = RecordedCall(2, 0, "a", {}, "failed", outcome=1)
    recording = Recording(steps=[message, turn], calls=[ended_by_a_message], source={"format": "x"})
    run = new_id("run")
    arrivals.atomically(lambda: arrivals.admit([(Run(id=run), recording)], SHELL))

    assert desk.search(word) == [run]
    assert word in desk.page(f"/runs/{run}/")
    assert json.loads(desk.export("agentdesk", run=run))["steps"][0]["body"] == message.body
    assert word in desk.export("openai-chat", run=run)
    replay = desk.api("POST", f"/runs/{run}/replay", {"mode": "recorded"})
    assert replay.status_code == 201, replay.text
