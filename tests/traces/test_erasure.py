"""An erased run stays erased, in every process, and an import is as old as its arrival."""

import gc
import html
import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from django.db import connection

from tests.harness import spans
from tests.harness.driver import Run
from tests.harness.outside import call
from traces.messages import ToolResult, Turn, UserMessage

WORD = "quokkaflute"
YEAR_NS = 365 * 24 * 3600 * 10**9


def span(number, year=2020, trace="ab" * 16):
    began = (year - 1970) * YEAR_NS
    said = json.dumps([{"role": "user", "parts": [{"type": "text", "content": WORD}]}])
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": said}
    return {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "name": "chat",
        "startTimeUnixNano": str(began),
        "endTimeUnixNano": str(began + 10**9),
        "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
    }


def otlp(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def send(desk, *spans, by="agent"):
    headers = {"Content-Type": "application/json"}
    response = desk.api("POST", "/v1/traces", otlp(*spans), by=by, headers=headers)
    assert response.status_code == 200
    return response.json()


def chat(text):
    return {"messages": [{"role": "user", "content": text}, {"role": "assistant", "content": "Hi"}]}


def erase_the_match(desk):
    (found,) = desk.index().search(WORD)
    assert desk.command("erase", found).returncode == 0


def assert_nothing_is_back(desk):
    assert desk.index().search(WORD) == []
    assert WORD not in str(desk.sql("SELECT body FROM traces_step"))
    assert WORD not in str(desk.sql("SELECT * FROM traces_run"))


@pytest.mark.parametrize("by", ["agent", "operator"])
def test_spans_of_an_erased_trace_are_rejected_and_the_others_land(desk, by):
    send(desk, span(1), by=by)
    erase_the_match(desk)

    answer = send(desk, span(1), span(2), by=by)["partialSuccess"]
    assert (answer["rejectedSpans"], "erased" in answer["errorMessage"]) == ("2", True)
    assert_nothing_is_back(desk)
    assert desk.sql("SELECT count(*) FROM traces_tracespan") == [(0,)]

    answer = send(desk, span(3), span(1, trace="cd" * 16), by=by)["partialSuccess"]
    assert (answer["rejectedSpans"], len(desk.index().search(WORD))) == ("1", 1)


@pytest.mark.parametrize("record", [chat(WORD), otlp(span(1))], ids=["chat", "spans"])
def test_a_file_imported_again_leaves_out_what_was_erased(desk, record):
    desk.upload([record])
    erase_the_match(desk)

    (file := desk.home / "log.jsonl").write_text(f"{json.dumps(record)}\n{json.dumps(chat('new'))}")
    imported = desk.command("import", file)
    assert imported.returncode == 0
    assert "imported 1 run with 0 calls; left out 1 erased run." in imported.stdout
    assert_nothing_is_back(desk)


def test_what_an_agent_sent_does_not_come_back_through_another_kind_of_account(desk):
    send(desk, span(1))
    erase_the_match(desk)

    assert send(desk, span(1), by="operator")["partialSuccess"]["rejectedSpans"] == "1"
    assert "left out 1 erased run." in desk.upload([otlp(span(1))])
    assert_nothing_is_back(desk)


def test_a_record_that_an_agent_uploaded_does_not_come_back_either(desk):
    desk.upload([chat(WORD)], by="agent")
    erase_the_match(desk)
    assert "left out 1 erased run." in desk.upload([chat(WORD)])
    assert_nothing_is_back(desk)


def test_a_prompt_that_a_late_span_replaced_is_erased_too(desk):
    spans.post(desk, spans.chat(3, "Go.", "Done.", gen_ai__system_instructions=f"Say {WORD}."))
    run = spans.post(desk, spans.chat(2, "Go.", "Well.", gen_ai__system_instructions="Be brief."))
    other = spans.chat(2, "Go.", "Well.", trace="cd" * 16, gen_ai__system_instructions="Kept.")
    spans.post(desk, other)
    assert desk.command("erase", run.id).returncode == 0
    prompts = str(desk.sql("SELECT system FROM traces_setup"))
    assert WORD not in prompts and "Be brief." not in prompts and "Kept." in prompts


def test_an_agent_learns_nothing_of_the_erasure_of_another_agents_trace(desk):
    desk.command("user", "add", "second-agent", "--role", "agent")
    token = desk.command("token", "create", "second-agent").stdout.strip()
    first_answer = send(desk, span(1))
    erase_the_match(desk)
    assert send(desk, span(1), by=token) == first_answer
    assert len(desk.index().search(WORD)) == 1


@pytest.mark.parametrize("way", ["command", "page"])
def test_overwriting_that_a_reader_holds_up_is_reported_and_done_later(desk, way):
    if connection.vendor != "sqlite":
        pytest.skip("PostgreSQL's files are its vacuum's to clean.")
    database, pending = Path(connection.settings_dict["NAME"]), "still in the database's files"
    run, other = desk.run(input=WORD), desk.run()
    desk.work()

    def is_on_disk():
        """Another process looks, since closing a file would drop SQLite's locks on it."""
        files = database.parent.glob(f"{database.name}*")
        return subprocess.run(["grep", "-q", WORD, *files], check=False).returncode == 0

    with closing(sqlite3.connect(database)) as reader:
        reader.execute("BEGIN").execute("SELECT count(*) FROM traces_step").fetchall()
        if way == "command":
            said = desk.command("erase", run.id).stdout
        else:
            desk.session("admin").submit(f"{run.path}/erase/")
            said = html.unescape(desk.page(f"{run.path}/", by="admin"))
        desk.upkeep()
        assert (pending in said, is_on_disk()) == (True, True)
    desk.upkeep()
    assert not is_on_disk()
    assert desk.command("erase", other.id).stdout == "Erased 1 run.\n"


def test_an_export_made_before_the_erasure_does_not_bring_the_run_back(desk):
    run = desk.run(input=WORD)
    run.until("completed")
    exported = desk.export(run=run.id)
    erase_the_match(desk)

    assert "imported 0 runs with 0 calls; left out 1 erased run." in desk.upload(exported)
    assert_nothing_is_back(desk)


def is_in_memory(text):
    gc.collect()
    messages = [each for each in gc.get_objects() if type(each) in (UserMessage, Turn, ToolResult)]
    return any(text in repr(message) for message in messages)


def test_the_process_that_erases_a_run_forgets_its_conversation(desk):
    run = desk.run(call("lookup"))
    run.until("completed")
    assert desk.session("admin").submit(f"{run.path}/erase/").status_code == 302
    assert not is_in_memory(run.script.key)


def test_a_worker_forgets_a_run_that_was_ended_behind_its_back(desk):
    stopped, waiting = (desk.run(call("lookup"), call("refund", amount=1)) for _ in range(2))
    desk.work().sql(f"UPDATE traces_run SET ended_at = created_at WHERE id = '{stopped.id}'")

    desk.upkeep()
    assert (is_in_memory(stopped.script.key), is_in_memory(waiting.script.key)) == (False, True)


def test_a_dry_replay_is_not_remembered_at_all(desk):
    run = desk.run(call("lookup"))
    run.until("completed")
    run.replay("dry", call("lookup"), input=f"{WORD}-dry {run.script.key}").until("completed")
    assert not is_in_memory(f"{WORD}-dry")


def is_erased_by_age(desk, run_id):
    return desk.upkeep().get(f"/runs/{run_id}")["erased_at"] is not None


@pytest.fixture
def forgetful(blank_desk):
    return blank_desk.declare("[audit]\nerase_after_days = 30").start()


@pytest.mark.parametrize("year", [2020, 2090])
def test_an_import_ages_from_its_arrival_whatever_its_dates(forgetful, year):
    forgetful.upload([otlp(span(1, year))])
    (imported,) = forgetful.search("mode:imported")

    assert not is_erased_by_age(forgetful, imported)
    assert not is_erased_by_age(forgetful.pass_time(days=29), imported)
    assert is_erased_by_age(forgetful.pass_time(days=2), imported)


def test_a_replay_of_an_old_run_ages_from_when_it_was_made(forgetful):
    send(forgetful, span(1))
    (imported,) = forgetful.search("mode:imported")
    replay = Run(forgetful.pass_time(days=20), imported).replay("recorded")

    assert is_erased_by_age(forgetful.pass_time(days=20), imported)
    assert not is_erased_by_age(forgetful, replay.id)
    assert is_erased_by_age(forgetful.pass_time(days=11), replay.id)


def test_a_live_run_ages_from_its_end(forgetful):
    run = forgetful.run()
    run.until("completed")
    forgetful.pass_time(days=20)
    run.post("messages", {"input": "More."})
    run.until("completed")

    assert not is_erased_by_age(forgetful.pass_time(days=20), run.id)
    assert is_erased_by_age(forgetful.pass_time(days=11), run.id)
