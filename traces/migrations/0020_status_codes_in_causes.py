"""Make the stored keys of failures again, now that a cause keeps its status code."""

from typing import Any

from django.db import migrations

from traces import causes, steps


def make_again(apps: Any, schema_editor: Any) -> None:
    calls, runs = (apps.get_model("traces", name).objects for name in ("Call", "Run"))
    for call_id in list(calls.exclude(failure=None).values_list("id", flat=True)):
        call = calls.filter(pk=call_id)
        _store(call, *call.values_list("tool", "outcome__kind", "outcome__body").get())
    for run in runs.exclude(failure=None).only("id"):
        if error := run.steps.filter(kind="error", call=None).order_by("position").last():
            _store(runs.filter(pk=run.pk), "", error.kind, error.body)


def _store(row: Any, tool: str, kind: str | None, body: Any) -> None:
    if kind and isinstance(outcome := steps.read(kind, body), steps.Outcome):
        row.update(failure=causes.columns(tool, outcome)[1])


class Migration(migrations.Migration):
    dependencies = [("traces", "0019_mentions_in_spans")]
    operations = [migrations.RunPython(make_again, migrations.RunPython.noop)]
