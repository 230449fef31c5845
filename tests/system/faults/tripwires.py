"""Loaded into a desk's own process, to kill it at a chosen boundary of the gate.

A file named after a boundary arms it. The first process to get there renames the file after its
pid, and dies; or stops, if the name ended in `.freeze`.
"""

import os
import signal
from contextlib import suppress
from importlib import import_module
from pathlib import Path

PLACES = {
    "vetting": ("agentdesk.runtime.gate.vetting", "vet"),
    "admission": ("agentdesk.runtime.gate.admission", "admit"),  # inside its transaction
    "decision": ("agentdesk.runtime.decisions", "decide"),
    "approval": ("approvals.actions", "approve"),  # inside its transaction
    "claim": ("agentdesk.runtime.gate.execution", "_try_to_claim"),
    "start": ("traces.lifecycle.calls", "start"),  # inside its transaction
    "tool": ("agentdesk.runtime.gate.execution", "_run"),
    "conclusion": ("agentdesk.runtime.gate.conclusion", "_conclude"),  # inside its transaction
    "record": ("agentdesk.runtime.gate.conclusion", "record_patiently"),
}


def arm(folder):
    import_module("agentdesk.cli.startup").load_django()
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)  # so that a write past the limit only fails
    for place, (module, name) in PLACES.items():
        _wrap(import_module(module), name, Path(folder, place))
    tasks = import_module("agentdesk.runtime.dispatch.tasks")
    for task in (tasks.advance, tasks.execute):  # every message, twice
        task.apply_async = lambda ids, send=task.apply_async, **to: [send(ids, **to) for _ in "ab"]


def _wrap(module, name, trigger):
    original = getattr(module, name)

    def wrapped(*args, **kwargs):
        result = original(*args, **kwargs)
        with suppress(FileNotFoundError):
            trigger.rename(trigger.with_name(f"killed.{os.getpid()}"))
            os.kill(os.getpid(), signal.SIGKILL)
        with suppress(FileNotFoundError):
            trigger.with_suffix(".freeze").rename(trigger.with_name(f"frozen.{os.getpid()}"))
            os.kill(os.getpid(), signal.SIGSTOP)
        return result

    setattr(module, name, wrapped)
