"""An upload is imported in the background, and its report lasts."""

import json
import re
from unittest import mock

import pytest
from django.db import OperationalError

from agentdesk.accounts.models import User
from agentdesk.uploads import actions, importer
from agentdesk.uploads.models import Chunk, Upload
from tests.traces.test_readers import CHAT
from traces.importing import arrivals
from traces.models import Run


def chats(number, word="w"):
    return "".join(json.dumps({"messages": CHAT, word: n}) + "\n" for n in range(number))


def send(desk, *contents, by="operator"):
    files = [("files", (f"{n}.jsonl", content)) for n, content in enumerate(contents)]
    return desk.session(by).submit("/runs/import/", files=files).headers["Location"]


def test_an_upload_waits_in_pieces_and_leaves_only_its_report(desk, monkeypatch):
    monkeypatch.setattr(actions, "CHUNK_BYTES", 100)
    path = send(desk, chats(2), "{")
    assert "Waiting for a worker" in desk.page(path)
    assert (Run.objects.count(), Chunk.objects.count()) == (0, 7)
    poll = {"params": {"seen": Upload.objects.get().stage}, "headers": {"HX-Request": "true"}}
    assert desk.session("operator").get(path, **poll).status_code == 204

    desk.import_uploads()
    assert "hx-get" not in desk.session("operator").get(path, **poll).text
    for words in ("0.jsonl</b>: imported 2 runs with 2 calls.", "1.jsonl, line 1: it is not"):
        assert words in desk.page(path)
    assert "operator: imported 2 runs, refused 1 record" in desk.page("/runs/import/")
    assert not Chunk.objects.exists()


def test_a_report_keeps_none_of_a_refused_records_text(desk):
    said = {"role": "user", "content": "4 Elm Street"}
    records = [[said | {"role": "Ann, of 4 Elm Street"}], [said, "4 Elm Street"], {"a": "Elm"}]
    assert "refused 4 records" in desk.upload("\n".join(map(json.dumps, records)) + '\n{"Elm')
    assert "elm" not in json.dumps(Upload.objects.get().told).lower()


def test_an_account_that_reads_only_its_own_runs_sees_only_its_own_uploads(desk):
    own, others = send(desk, chats(1), by="agent"), send(desk, chats(1))
    listed = desk.page("/runs/import/", "agent")
    assert (own in listed, others in listed) == (True, False)
    assert desk.session("agent").get(others).status_code == 404
    assert "imported 1 run" in desk.report(own, "agent")


def test_an_interrupted_import_is_taken_up_and_counts_each_run_once(desk, monkeypatch):
    monkeypatch.setattr(importer, "_TELL_EVERY_S", 0)
    desk.upload(chats(3))
    path, admit = send(desk, chats(1, "first"), chats(100)), arrivals.admit

    def admit_until_the_database_goes(pairs, actor):
        if Run.objects.count() > 30:
            raise OperationalError
        admit(pairs, actor)

    lost = importer.take()
    with (
        mock.patch.object(arrivals, "admit", admit_until_the_database_goes),
        pytest.raises(OperationalError),
    ):
        importer.work_on(lost)
    assert re.search(r"Importing, 3\d% done", desk.page(path))
    assert "so far: imported 35 runs" in desk.page(path)
    assert importer.take() is None

    taken = desk.pass_time(hours=1) and importer.take()
    importer.work_on(lost)  # Its worker wakes up, and must leave the upload alone.
    assert Chunk.objects.exists()
    importer.work_on(taken)
    for words in ("1 run with 1 call.", "97 runs with 97 calls; 3 already here.", "interrupted"):
        assert words in desk.page(path)
    assert Run.objects.count() == 101


@pytest.mark.parametrize(
    ("mishap", "why"),
    [
        (lambda desk: Upload.objects.update(attempts=importer.ATTEMPTS), "interrupted 5 times"),
        (lambda desk: Chunk.objects.all().delete(), "not stored whole"),
        (
            lambda desk: User.objects.filter(username="operator").update(is_active=False),
            "has been disabled",
        ),
    ],
)
def test_an_upload_that_is_given_up_says_why_and_keeps_no_bytes(desk, mishap, why):
    path = send(desk, chats(1))
    mishap(desk)
    assert why in desk.report(path, "admin")
    assert not (Chunk.objects.exists() or Run.objects.exists())
