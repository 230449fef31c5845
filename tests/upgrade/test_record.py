"""What release 1 stored and handed out opens whole, verifies and is found."""

import json
import re
from collections import defaultdict

import pytest

from tests.harness.crawl import crawl
from tests.harness.driver import Run


def lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def answered(release):
    lists = defaultdict(list)
    for path, item in lines(release.folder / "answers.jsonl"):
        lists[path].append(item)
    return lists


def assert_says_the_same(items, old_items):
    """Fields may be added. Comparing JSON text also compares key order and the types of numbers."""
    assert len(items) == len(old_items)
    for item, old in zip(items, old_items, strict=True):
        assert {k: json.dumps(item[k]) for k in old} == {k: json.dumps(v) for k, v in old.items()}


def test_the_api_answers_as_release_1_did(desk, release):
    lists = answered(release)
    kinds = {item["kind"] for path in lists if path.endswith("/steps") for item in lists[path]}
    assert kinds == {
        *("message", "turn", "request", "decision", "result"),
        *("error", "recovery", "notice", "review"),
    }
    desk.work().upkeep()  # Whatever waited must still wait once a worker has looked at it.
    for path, old_items in lists.items():
        assert_says_the_same(desk.list(path), old_items)


def test_the_log_keeps_its_bytes_and_agrees_with_the_old_checkpoint(desk, release):
    old = [line for line in lines(release.folder / "audit.jsonl") if "action" in line]
    records = desk.list("/audit")[::-1]
    assert len(old) > 100
    assert [r["record"] | {"hash": r["hash"]} for r in records[: len(old)]] == old

    verified = desk.command("audit", "verify", "--checkpoint", release.folder / "checkpoint.json")
    assert (verified.returncode, "agrees with 1 checkpoint" in verified.stdout) == (0, True)
    reconciled = desk.command("audit", "reconcile").stdout
    assert "6 L3 executions, 0 exceptions, 1 unsettled outcome" in reconciled


@pytest.mark.parametrize("name", ["audit.jsonl", "receipt.jsonl", "checkpoint.json"])
def test_a_file_that_an_auditor_took_away_still_verifies(desk, release, name):
    key = release.folder / "public_key.pem"
    verified = desk.command("audit", "verify", "--file", release.folder / name, "--key", key)
    assert verified.returncode == 0, verified.stdout
    assert desk.command("audit", "key").stdout == key.read_text()


def test_new_evidence_of_old_calls_verifies(desk, release, runs, tmp_path):
    auditor, file = desk.session("auditor"), tmp_path / "new.jsonl"
    receipts = set(re.findall(r'"(/audit/receipts/[^"]+)"', desk.page("/audit/executions/")))
    assert f"/audit/receipts/{runs.settled.id}/{runs.settled.calls[0]['id']}/" in receipts
    downloads = [auditor.submit(path) for path in receipts if runs.erased.id not in path]
    downloads.append(auditor.submit("/audit/download/", file="evidence.jsonl"))
    for download in downloads:
        file.write_bytes(download.content)
        key = release.folder / "public_key.pem"
        verified = desk.command("audit", "verify", "--file", file, "--key", key)
        assert verified.returncode == 0, verified.stdout


def test_search_finds_old_runs_before_and_after_the_index_has_caught_up(desk, runs):
    expected = {
        "generous hasty": [runs.edited],
        "退款 T229 mode:live": [runs.edited],
        "haystack": [runs.recovered],
        '"bank confirmed"': [runs.settled],
        "teapot reward:1": [runs.imported],
        "samovar agent:shopper": [runs.traced],
        "tool:deploy production": [runs.external],
        "call:unknown": [runs.unknown],
        "by:finance-approver": [runs.followed_up],
        "quokkaflute": [],
    }
    for _ in ("before", "after"):
        for query, found in expected.items():
            assert desk.search(query) == [run.id for run in found], query
        desk.index()


def test_every_page_renders(desk, runs):
    pages = crawl(desk.session("admin"))
    assert "quokkaflute" not in "".join(pages.values())
    assert {f"{run.path}/" for run in vars(runs).values()} <= set(pages)
    for run in vars(runs).values():
        for made in run.calls:
            named = made["tool"].replace("agentdesk.escalation", "help request")
            assert named.removeprefix("agentdesk.") in desk.page(f"/calls/{made['id']}/")
        for step in run.steps:
            assert desk.page(f"{run.path}/steps/{step['id'].rpartition('-')[2]}/")


def test_an_old_export_is_known_here_and_gives_the_same_runs_elsewhere(desk, release):
    own = release.folder / "runs.jsonl"
    assert "5 already here" in desk.command("import", own).stdout

    # The desk on the other database had runs of its own.
    (other,) = {file.parent for file in release.folder.parent.glob("*/runs.jsonl")} - {own.parent}
    assert desk.command("import", other / "runs.jsonl").returncode == 0
    there = lines(other / "answers.jsonl")
    for exported in lines(other / "runs.jsonl"):
        run = Run(desk, exported["id"])
        for part in ("steps", "calls"):
            old_items = [item for path, item in there if path == f"{run.path}/{part}"]
            for item in old_items:
                item.pop("by_caller", None)  # Nobody runs an imported call.
            assert_says_the_same(getattr(run, part), old_items)


def test_old_runs_replay_without_a_difference(desk, runs):
    for run in (runs.edited, runs.recovered, runs.settled, runs.granted):
        assert run.replay("recorded").differences == []


def test_a_back_test_finds_only_the_call_that_a_closed_schema_refuses(desk, runs):
    changes = re.findall(r"(\w+ → \w+) +(run_\w+)", desk.command("policy", "test").stdout)
    assert changes == [("held → denied", runs.undeclared_argument.id)]


def test_old_runs_can_be_erased(desk, runs):
    ids = [run.id for run in (runs.edited, runs.replayed, runs.imported, runs.traced)]
    assert desk.command("erase", *ids).returncode == 0
    assert [desk.search(word) for word in ("HAT229", "teapot", "samovar")] == [[]] * 3


def test_old_passwords_still_sign_in(desk):
    assert desk.visitor().sign_in("approver").status_code == 302
