"""`agentdesk` as a real process, forked from one that has imported the slow modules already."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
from importlib import import_module

# None of these reads the environment or Django's settings as it is imported.
_LOADED = """
    anthropic mcp
    celery.app.base celery.worker click cryptography.hazmat.primitives.serialization
    django.contrib.auth.hashers django.core.handlers.asgi django.core.management.commands.migrate
    django.db.backends.postgresql.features django.db.backends.sqlite3.base django.db.models
    django.forms django.template.defaulttags django.test django.views.generic environ httpx2 jinja2
    jsonschema kombu.transport.memory kombu.transport.redis markdown_it openai openai.resources
    opentelemetry.proto.collector.trace.v1.trace_service_pb2 google.protobuf.json_format
    prometheus_client psycopg psycopg_pool pydantic.json_schema redis rich.progress uvicorn
    uvicorn.protocols.http.auto uvicorn.protocols.websockets.auto uvicorn.lifespan.off
    agentdesk.config agentdesk.executors.descriptions agentdesk.providers
    agentdesk.settings_file.reader
    approvals.arguments approvals.policy traces.audit.offline traces.replay.comparison
    traces.formats.native traces.importing.readers traces.search.words
"""
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(_LOADED.split())


class Process:
    """As much of `subprocess.Popen` as the tests use. `streams` are the paths of three files."""

    def __init__(self, arguments, folder, variables, streams):
        self._process = _context.Process(target=_run, args=(arguments, folder, variables, streams))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("agentdesk", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def hash_passwords_quickly():
    import_module("django.contrib.auth.hashers").PBKDF2PasswordHasher.iterations = 1


def _run(arguments, folder, variables, streams):
    gc.freeze()  # or each collection would copy the memory that the fork shares
    sys.dont_write_bytecode = False  # or hundreds of processes may each compile the same source
    hash_passwords_quickly()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT), number)
    sys.stdin = os.fdopen(0)
    from agentdesk.cli import main

    if "FAULTS" in variables and arguments[0] in ("serve", "worker"):
        import_module("tests.system.faults.tripwires").arm(variables["FAULTS"])
    main(arguments, "agentdesk")
