"""The part of a worker that plays trials. It uses none of the places that runs and calls have."""

import threading
from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from agentdesk.experiments import actions, trials
from agentdesk.experiments.models import Trial
from agentdesk.runtime import capacity, side_jobs
from approvals import halts
from approvals.models import Halt
from traces.models import Run
from traces.vocabulary import Mode, Pause

_AT_ONCE = 3
_PATIENCE = timedelta(minutes=1)  # A turn that has been due for longer has no worker to take it.


class Experimenter:
    """Call it often. A command names `only` its own experiment."""

    def __init__(self, only: str | None = None) -> None:
        self._only = only
        self._playing: dict[threading.Thread, Trial] = {}

    def __call__(self) -> None:
        actions.end_finished()  # Erasure can take away an experiment's last open trials.
        for thread, trial in list(self._playing.items()):
            if thread.is_alive():
                side_jobs.renew(trial)
            else:
                del self._playing[thread]
        while len(self._playing) < _AT_ONCE and (first := take(self._only)):
            thread = side_jobs.thread_for("A trial", self._play_on)
            self._playing[thread] = first
            thread.start()

    def _play_on(self) -> None:
        thread = threading.current_thread()
        trials.play(self._playing[thread])
        while not capacity.closed.is_set() and (trial := take(self._only)):
            self._playing[thread] = trial
            trials.play(trial)


def take(only: str | None = None) -> Trial | None:
    """Lease a trial that is due, unless it is halted or live runs are waiting for its model."""
    due = Trial.objects.filter(due_at__lte=timezone.now())
    due = due.filter(experiment=only) if only else due
    if not due.exists() or halts.covering(""):
        return None
    halted = Halt.objects.exclude(agent="").values("agent")
    free = due.exclude(agent__in=halted).exclude(model__in=_kept_waiting().values("model"))
    first = free.select_related("experiment").order_by("due_at", "id")[: 2 * _AT_ONCE]
    return next(filter(side_jobs.lease, first), None)


def _kept_waiting() -> QuerySet[Run]:
    """The live runs that are in line for a turn, or are backing off from a busy model."""
    now = timezone.now()
    in_line = Q(leased=False, due_at__lte=now) | Q(paused_for__in=(Pause.RETRY, Pause.OUTAGE))
    return halts.free_runs(Run.objects.filter(in_line, mode=Mode.LIVE, due_at__gt=now - _PATIENCE))
