"""Give stored replays, and what tied accounts have imported, their mentions."""

from typing import Any

from django.db import migrations


def fill(apps: Any, schema_editor: Any) -> None:
    runs, mention = apps.get_model("traces", "Run").objects, apps.get_model("traces", "Mention")
    sent = runs.filter(mode="imported", erased_at=None, started_by__agent__gt="")
    held = {run: {agent} for run, agent in sent.values_list("id", "started_by__agent")}
    replays = runs.exclude(origin=None).order_by("created_at")
    for run, agent, origin, theirs in replays.values_list("id", "agent", "origin", "origin__agent"):
        held[run] = {theirs, *held.get(origin, ())} - {agent, ""}
    rows = [mention(run_id=run, agent=agent) for run, agents in held.items() for agent in agents]
    mention.objects.bulk_create(rows, 500)


class Migration(migrations.Migration):
    dependencies = [("traces", "0017_teams")]
    operations = [migrations.RunPython(fill)]
