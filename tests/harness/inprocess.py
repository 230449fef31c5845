"""A desk inside the test's own process. Nothing moves in it until the test lets it work."""

import subprocess
from collections import Counter, deque
from datetime import timedelta
from unittest import mock

import httpx2
import time_machine
from asgiref.sync import async_to_sync, sync_to_async
from click.testing import CliRunner
from django.db.models import Min
from django.utils import timezone

from agentdesk.advisers import consultant
from agentdesk.api.lanes import Lane
from agentdesk.asgi import application
from agentdesk.cli import main
from agentdesk.experiments import experimenter, trials
from agentdesk.runtime import in_force
from agentdesk.runtime.dispatch import tasks
from agentdesk.runtime.dispatch.sweep import Sweep
from agentdesk.runtime.upkeep import Upkeep
from agentdesk.settings_file import reader
from agentdesk.uploads import importer
from approvals.models import Request
from tests.harness.driver import Driver
from traces.actors import SHELL
from traces.importing import span_steps
from traces.models import Call, Run
from traces.search import index

_LONGEST_SKIP = timedelta(seconds=60)
_loaded = {}  # by the files of a home, since reading Python tools starts a process


class InProcessDesk(Driver):
    def __init__(self, home):
        super().__init__(home, "http://127.0.0.1:8000", {"transport": _AsgiTransport()})
        self.messages = deque()  # what the broker would hold: a task, and the id of its row
        self._clock = self.enter_context(time_machine.travel(timezone.now(), tick=True))
        self.enter_context(mock.patch.object(Lane, "run", _on_the_tests_thread))
        for task in (tasks.advance, tasks.execute):
            self.enter_context(mock.patch.object(task, "apply_async", self._queue_for(task)))

    def start(self):
        """Put the settings in force, as `serve` does first."""
        files = tuple((p.name, p.read_bytes()) for p in sorted(self.home.iterdir()) if p.is_file())
        if in_force.current().hash or files not in _loaded:
            loaded = reader.load(self.settings_file, in_force.current().config)
            if not in_force.current().hash and not loaded.config.mcp:
                _loaded[files] = loaded
        else:
            loaded = _loaded[files]
        in_force.apply(loaded, actor=SHELL)
        return self

    def command(self, *arguments, input=""):
        arguments = list(map(str, arguments))
        ran = CliRunner().invoke(main, arguments, input, catch_exceptions=False)
        return subprocess.CompletedProcess(arguments, ran.exit_code, ran.stdout, ran.stderr)

    def step(self):
        """Run the task of the oldest message."""
        task, row = self.messages.popleft()
        task(row)

    def work(self):
        """Do what a worker and its sweep would, until nothing more is due."""
        sweep = Sweep("tests")
        while True:
            while self.messages:
                self.step()
            self.pass_time(0.06)  # The sweep leaves alone what fell due just now.
            sweep()
            self.import_uploads()
            span_steps.catch_up(Run.objects.all())
            if not self.messages:
                return self

    def advise(self):
        """Ask the advisers all that is due."""
        while taken := consultant.take(Counter()):
            for each in taken:
                consultant.answer(each)
        return self

    def import_uploads(self):
        while upload := importer.take():
            importer.work_on(upload)
        return self

    def report(self, path, by="operator"):
        return self.import_uploads().page(path, by)

    def experiment(self):
        """Play every trial that is due."""
        while trial := experimenter.take():
            trials.play(trial)
        return self

    def index(self):
        index.catch_up(Run.objects.all())
        return self

    def upkeep(self):
        """Write the checkpoint and erase the old runs that a worker would as it starts."""
        Upkeep()()
        return self

    def pass_time(self, seconds=0, **more):
        self._clock.shift(timedelta(seconds=seconds, **more))
        return self

    def eventually(self, look, what="the condition"):
        """The first true value of `look()`. The clock skips short waits, such as back-offs."""
        for _ in range(200):
            self.work()
            if value := look():
                return value
            wait = self._next_due() - timezone.now()
            self.pass_time(max(0, wait.total_seconds()) if wait < _LONGEST_SKIP else 0.25)
        raise AssertionError(f"gave up waiting for {what}")

    def rested(self, path):
        run = self.get(path)
        return run["status"] not in ("queued", "running") and run

    def _next_due(self):
        times = [
            Run.objects.aggregate(at=Min("due_at"))["at"],
            Call.objects.aggregate(at=Min("due_at"))["at"],
            Request.objects.pending().aggregate(at=Min("expires_at"))["at"],
        ]
        return min(filter(None, times), default=timezone.now() + 2 * _LONGEST_SKIP)

    def _queue_for(self, task):
        return lambda arguments, **_: self.messages.append((task, *arguments))


async def _on_the_tests_thread(lane, work):
    return await sync_to_async(lane.work_on)(work)


class _AsgiTransport(httpx2.BaseTransport):
    """Calls the application that uvicorn serves. Its views run on the caller's thread."""

    def handle_request(self, request):
        return async_to_sync(self._exchange)(request)

    async def _exchange(self, request):
        whole = httpx2.Request(
            request.method, request.url, headers=request.headers, content=request.read()
        )
        response = await httpx2.ASGITransport(application).handle_async_request(whole)
        body = b"".join([chunk async for chunk in response.stream])
        return httpx2.Response(response.status_code, headers=response.headers, content=body)
