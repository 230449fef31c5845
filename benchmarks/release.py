"""The standard job's CPU time, beside that of release 1. Run it as `python -m benchmarks.release`.

Each version runs its own `benchmarks.jobs`, in turns. The tool's ledger tells how far it has come.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks import jobs
from tests.harness.basics import ROOT
from tests.harness.desk import environment
from tests.harness.servers import running_servers
from tests.upgrade.fill import install

ROUNDS, WARM, LAST = 5, 20, 200


def cpu_ms_per_job(python: Path, source: Path, variables: dict[str, str]) -> float:
    """This counts the desk and its tools' processes, but not PostgreSQL or Redis."""
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        (home / "agentdesk.toml").write_text(jobs.SETTINGS)
        (home / "tools.py").write_text(jobs.TOOLS)
        (home / "ledger").touch()
        more = {"DJANGO_SETTINGS_MODULE": "agentdesk.settings", "PYTHONPATH": str(source)}
        where = {"cwd": home, "env": environment(home, **variables, **more)}
        subprocess.check_output([python, source / "manage.py", "apply"], **where)
        desk = psutil.Popen([python, "-m", "benchmarks.jobs"], **where)
        try:
            (first, began), (last, ended) = (_once_past(desk, home, n) for n in (WARM, LAST))
        finally:
            desk.kill()
            desk.wait()
    return 1000 * (ended - began) / (last - first)


def _once_past(desk: psutil.Popen, home: Path, wanted: int) -> tuple[int, float]:
    """Returns how many jobs have run, and the CPU seconds that have been used."""
    while (done := (home / "ledger").read_text().count("\n")) < wanted:
        assert desk.poll() is None, "the benchmark has ended early"
        time.sleep(0.02)
    used = 0.0
    for process in (desk, *desk.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            used += sum(process.cpu_times()[:4])
    return done, used


def main() -> None:
    print("| CPU ms for a standard job | Now | Release 1 | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, running_servers() as servers:
        (released,) = install(Path(folder))
        versions = [
            (Path(sys.executable), ROOT),
            (released.with_name("python"), Path(folder, "source")),
        ]
        for name, fresh in (("SQLite", dict), ("PostgreSQL and Redis", servers.new_environment)):
            rounds = [[cpu_ms_per_job(*each, fresh()) for each in versions] for _ in range(ROUNDS)]
            now, then = map(statistics.median, zip(*rounds, strict=True))
            ratios = sorted(ours / theirs for ours, theirs in rounds)
            spread = f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
            print(f"| {name} | {now:.1f} | {then:.1f} | {spread} |", flush=True)


if __name__ == "__main__":
    main()
