"""Folders, and files that are packed."""

import gzip
import io
import json
import tarfile
import zipfile

import pytest

from tests.traces.test_tools_files import CASES
from tests.traces.test_transfer import chat
from traces.importing import sources
from traces.models import Run


def line(text):
    return json.dumps(chat(text)).encode() + b"\n"


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


FILES = {
    "a.jsonl": line("a"),
    "copy of a.jsonl": line("a"),
    "deep/b.jsonl.gz": gzip.compress(line("b")),
    "deep/c.zip": zipped({"c.json": line("c"), "broken.json": "{"}),
    "deep/d.eval": (CASES / "inspect_written.eval").read_bytes(),
    "notes.md": b"# Notes",
    "subagents/agent-a1.meta.json": b"{}",
    "subagents/workflows/wf_1/journal.jsonl": b'{"type": "started", "agentId": "a1"}',
    "deep/._a.jsonl": b"\0\5",
}


def test_a_folder_and_its_zip_give_the_same_runs(desk, tmp_path):
    for name, content in FILES.items():
        (path := tmp_path / "logs" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    done = desk.command("import", tmp_path / "logs")
    for words in ("imported 6 runs with 2 calls; 1 already here", "4 other files", "refused 1"):
        assert words in done.stdout
    assert "logs/deep/c.zip/broken.json, line 1: it is not valid JSON" in done.stderr
    files = {run.source["file"] for run in Run.objects.all()}
    assert files == {"a.jsonl", "b.jsonl.gz", "c.json", "d.eval"}
    assert "imported 0 runs with 0 calls; 7 already here" in desk.upload(zipped(FILES))


def nested(times):
    return gzip.compress(nested(times - 1)) if times else line("a")


def tarred(path):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        archive.add(path, path.name)
    return file.getvalue()


def with_a_flipped_bit(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (gzip.compress(b"".join(line(str(n)) for n in range(999)))[:-99], "could not be unpacked"),
        (zipped({"a.json": line("a")})[:-9], "could not be unpacked"),
        (with_a_flipped_bit(zipped({"a.json": line("a")}, zipfile.ZIP_STORED), 60), "Bad CRC"),
        (zipped({"a.json": line("a")}, zipfile.ZIP_BZIP2), "neither Deflate nor Zstandard"),
        (tarred(CASES / "claude_code_session.jsonl"), "it is a tar archive"),
        (nested(4), "inside 3 other archives"),
        (zipped({"notes.md": ""}), "it holds no run"),
        (gzip.compress(line("a")) + gzip.compress(b" " * 2**20) * 9999, "unpacks to more than"),
    ],
    ids=["cut gzip", "cut zip", "damaged", "bzip2", "tar", "nested", "nothing", "bomb"],
)
def test_an_archive_that_cannot_be_unpacked_lands_nothing(desk, content, why):
    assert why in desk.upload(content)
    assert not Run.objects.exists()


def test_the_archives_inside_an_archive_share_its_limits(desk, monkeypatch):
    monkeypatch.setattr(sources, "MAX_UNPACKED_BYTES", 2**20)
    assert "more than 1 MB" in desk.upload(zipped({"a.json": line("a"), "b.json": " " * 2**20}))
    assert not Run.objects.exists()
    half = gzip.compress(b" " * 2**19)
    assert "more than 1 MB" in desk.upload(zipped({f"{n}.gz": half for n in range(3)}))
    monkeypatch.setattr(sources, "MAX_MEMBERS", 2)
    assert "more than 2 files" in desk.upload(zipped(dict.fromkeys("abc", "")))
