"""Notices are written with the change that they tell of, and sent later, at least once."""

import logging
import threading
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from itertools import chain

from django.db import connection, transaction
from django.dispatch import receiver
from django.utils import timezone

from agentdesk.accounts import passkeys
from agentdesk.config import Channel
from agentdesk.runtime import in_force, leases, senders
from agentdesk.runtime.in_force import Settings
from agentdesk.runtime.models import Notice
from approvals import actions as approvals
from traces import masking
from traces.actors import Actor
from traces.audit import log
from traces.fields import new_id
from traces.lifecycle.work import happened
from traces.models import Call, Run
from traces.models.team import Teams
from traces.payloads import JsonObject
from traces.text import one_line
from traces.vocabulary import Topic

logger = logging.getLogger(__name__)
KEPT = timedelta(days=7)
_MINUTE = timedelta(minutes=1)
_LONGEST_WAIT_S = 600
_IN_ONE_SUMMARY = 500


@receiver(happened)
def enqueue(run: Run, news: Sequence[tuple[Topic, JsonObject]], **_: object) -> None:
    if channels := in_force.current().config.notify:
        for topic, about in news:
            _enqueue(channels, topic, run, **about)


def _enqueue(
    channels: Mapping[str, Channel],
    topic: Topic,
    run: Run,
    call: Call | None = None,
    groups: Sequence[str] = (),
) -> None:
    facts: JsonObject = {"run": run.id, "agent": run.agent}
    if call is None:
        facts |= {"status": run.status, "stop_reason": run.stop_reason or None}
    else:
        tool = call.follows.tool if call.is_help_request and call.follows else call.tool
        facts |= {"call": call.id, "tool": tool, "risk": call.risk or None}
        if request := approvals.request_of(call):
            groups = groups or request.groups
            facts |= {"request": request.id, "expires_at": request.expires_at.isoformat()}
        facts["groups"] = list(groups)
        if topic == Topic.CALL_DECIDED:  # Its caller needs these to take the conversation up again.
            facts |= {"status": call.status, "session": run.session}
    _add(channels, topic, run, facts)


def tell(topic: Topic, run: Run, facts: JsonObject, agents: Collection[str]) -> None:
    """Queue a notice that no change caused, such as a search's alert. `run` is its example."""
    facts = {"run": run.id, "agent": run.agent} | facts
    _add(in_force.current().config.notify, topic, run, facts, agents)


@receiver(passkeys.changed)
@masking.unmasked
def _tell_of_passkeys(event: str, facts: JsonObject, **_: object) -> None:
    _add(in_force.current().config.notify, Topic(event), None, {"run": None, "agent": None} | facts)


def _add(
    channels: Mapping[str, Channel],
    topic: Topic,
    run: Run | None,
    facts: JsonObject,
    agents: Collection[str] = (),
) -> None:
    """What concerns a team's agent goes only to channels that name it, or one of its groups."""
    teams = Teams.now()
    owners = teams.owning(run.id, run.agent) if run else {}
    owners |= {name: teams.groups[name] for name in agents}
    tool, risk = facts.get("tool", ""), facts.get("risk", "")
    groups = [*facts.get("groups", ()), *chain.from_iterable(owners.values())]
    Notice.objects.bulk_create(
        Notice(id=new_id("msg"), channel=name, topic=topic, run=run, agents=[*agents], facts=facts)
        for name, channel in channels.items()
        if channel.wants(topic, run.agent if run else "", tool, risk, groups)
        and all(channel.names(*owner) for owner in owners.items())
    )


def retry_failed(actor: Actor) -> None:
    """Make failed notices due now. Their errors are cleared, so a second click skips them."""
    failed = Notice.objects.visible_to(actor).filter(sent_at=None).exclude(error="")
    failed.update(due_at=timezone.now(), error="")


class Courier:
    """Each channel has a thread while it has mail, so a dead receiver holds up no other."""

    def __init__(self) -> None:
        self._threads: dict[str, threading.Thread] = {}

    def __call__(self) -> None:
        due = Notice.objects.filter(due_at__lte=timezone.now())
        for name in due.values_list("channel", flat=True).distinct():
            if not (name in self._threads and self._threads[name].is_alive()):
                self._threads[name] = threading.Thread(target=_serve, args=[name], daemon=True)
                self._threads[name].start()


def _serve(name: str) -> None:
    try:
        while _send_next(in_force.current(), name):
            pass
    except Exception:
        logger.exception("Could not work through the notices for %s", name)
    finally:
        connection.close()


def _send_next(settings: Settings, name: str) -> bool:
    channel = settings.config.notify.get(name)
    if channel is None:
        Notice.objects.filter(channel=name, sent_at=None).delete()
        return False
    if not (notices := _take(settings, name, channel)):
        return False
    leases.release_connection()
    mine = Notice.objects.filter(pk__in=[notice.pk for notice in notices])
    attempts = max(notice.attempts for notice in notices) + 1
    if error := senders.send(channel, notices):
        wait = timedelta(seconds=min(2 ** min(attempts - 1, 20), _LONGEST_WAIT_S))
        mine.update(
            attempts=attempts,
            error=one_line(settings.redact(error), 300),
            due_at=timezone.now() + wait,
        )
        return False
    mine.update(attempts=attempts, error="", due_at=None, sent_at=timezone.now())
    Notice.objects.filter(sent_at__lt=timezone.now() - KEPT).delete()
    return True


@transaction.atomic
def _take(settings: Settings, name: str, channel: Channel) -> list[Notice]:
    """Take the oldest notice. People get all in one summary if the minute has no room for them."""
    log.hold_off_changes()  # Two workers must never take the same notice.
    now, notices = timezone.now(), Notice.objects.filter(channel=name)
    most = 1 if channel.webhook else _IN_ONE_SUMMARY
    due = list(notices.filter(due_at__lte=now).order_by("due_at")[:most])
    lapse = leases.lapse_time(settings) + timedelta(seconds=senders.TIMEOUT_S)
    if not channel.webhook:
        lately = notices.filter(sent_at__gt=now - _MINUTE).values_list("sent_at", flat=True)
        sent = set(filter(None, lately))  # The notices of one summary share a time, so count once.
        if (room := channel.per_minute - len(sent)) <= 0:
            notices.filter(due_at__lte=now).update(due_at=min(sent) + _MINUTE)
            return []
        due = due if len(due) > room else due[:1]
    notices.filter(pk__in=[notice.pk for notice in due]).update(due_at=lapse)
    return due
