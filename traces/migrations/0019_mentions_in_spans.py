"""Give stored traces, and their replays, mentions of the agents that their spans name."""

import json
import zlib
from collections import defaultdict
from typing import Any

from django.db import migrations

from traces.text import one_line

_NAMING = ("gen_ai.agent.name", "agent.name", "graph.node.id")


def fill(apps: Any, schema_editor: Any) -> None:
    runs, spans, mention = (apps.get_model("traces", n) for n in ("Run", "TraceSpan", "Mention"))
    named: dict[str, set[str]] = defaultdict(set)
    for run, deflated in spans.objects.values_list("run", "deflated").iterator(200):
        span = json.loads(zlib.decompress(deflated))
        names = (span.get("service"), *map(span["attributes"].get, _NAMING))
        named[run] |= {one_line(name) for name in names if isinstance(name, str)} - {""}
    replays = runs.objects.exclude(origin=None).filter(erased_at=None).order_by("created_at")
    for run, origin in replays.values_list("id", "origin"):
        named[run] |= named[origin]
    rows = [mention(run_id=run, agent=agent) for run, agents in named.items() for agent in agents]
    mention.objects.bulk_create(rows, 500, ignore_conflicts=True)


class Migration(migrations.Migration):
    dependencies = [("traces", "0018_find_mentions")]
    operations = [migrations.RunPython(fill)]
