"""Saves the cards of real conversations' writes, for a reader to judge, and scores the verdicts.

    python -m benchmarks.cards play FOLDER --batch 0    writes FOLDER/cards/NN.txt and key.json
    python -m benchmarks.cards score FOLDER             reads FOLDER/verdicts.json

The verdicts are {"NN": "approve" or "reject"}. A call is right if tau-bench expects that very call.
"""

import argparse
import json
import random
import shutil
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from playwright.sync_api import Page, sync_playwright

from tests.harness import airline
from tests.harness.desk import Desk, Template
from tests.harness.outside import Outside

CARDS = 30


class Write(NamedTuple):
    task: int
    trial: int
    number: int  # It is this one of its conversation's writes, from 0.
    is_right: bool


def batch(number: int) -> list[Write]:
    """Half are right. No two in a batch share a task, and no two batches share a conversation."""
    writes = []
    for each in airline.conversations():
        wanted = [(a["name"], a["kwargs"]) for a in each["info"]["task"]["actions"]]
        made = [c for c in airline.calls_in(each["traj"]) if c["name"].startswith(airline.RISKY)]
        for place, call in enumerate(made):
            is_right = (call["name"], json.loads(call["arguments"])) in wanted
            writes.append(Write(each["task_id"], each["trial"], place, is_right))
    random.Random(0).shuffle(writes)
    for _ in range(number + 1):
        chosen: dict[int, Write] = {}
        for is_right in (True, False):
            for write in (each for each in writes if each.is_right == is_right):
                if len(chosen) < (CARDS // 2 if is_right else CARDS):
                    chosen.setdefault(write.task, write)
        writes = [w for w in writes if w.task not in chosen or chosen[w.task].trial != w.trial]
    return random.Random(number).sample(list(chosen.values()), len(chosen))


def save(page: Page, request: dict[str, Any], path: Path) -> None:
    """Keep the card's text with every fold open, but for the editor and the repeats."""
    page.goto(f"/approvals/{request['id']}/")
    page.screenshot(path=path.with_suffix(".png"), full_page=True)
    for fold in page.locator("#card details:not(.editor, .exact)").all():
        fold.evaluate("fold => fold.open = true")
    path.write_text(page.locator("#card").inner_text())


def play(folder: Path, number: int) -> None:
    (folder / "cards").mkdir(parents=True)
    recorded = {(each["task_id"], each["trial"]): each["traj"] for each in airline.conversations()}
    chosen = {f"{place:02}": write for place, write in enumerate(batch(number), 1)}
    with (
        tempfile.TemporaryDirectory() as one,
        tempfile.TemporaryDirectory() as other,
        Outside() as outside,
        Desk(Path(one)) as desk,
        sync_playwright() as playwright,
    ):
        Template(Path(other), None).furnish(desk, outside)
        airline.furnish(desk).start()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(base_url=desk.url)
        cookie = {"name": "sessionid", "value": desk.cookies["approver"], "url": desk.url}
        page.context.add_cookies([cookie])
        for name, write in chosen.items():
            playing = airline.Playing(desk, recorded[write.task, write.trial])
            for place, request in enumerate(playing.requests()):
                if place == write.number:
                    save(page, request, folder / "cards" / f"{name}.txt")
                    playing.run.post("cancel")
                    break
                desk.decide(request)
    (folder / "key.json").write_text(json.dumps({n: w._asdict() for n, w in chosen.items()}))


def score(folder: Path) -> None:
    key, said = (json.loads((folder / f"{name}.json").read_text()) for name in ("key", "verdicts"))
    for is_right, verdict, label in ((False, "reject", "Wrong"), (True, "approve", "Right")):
        cards = [name for name, write in key.items() if write["is_right"] == is_right]
        missed = [name for name in cards if said[name] != verdict]
        print(
            f"{label} calls: {verdict} {len(cards) - len(missed)} of {len(cards)}; missed {missed}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["play", "score"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--batch", type=int, default=0)
    given = parser.parse_args()
    play(given.folder, given.batch) if given.action == "play" else score(given.folder)
