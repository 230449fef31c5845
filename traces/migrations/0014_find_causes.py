"""Give the failures that are stored already their causes. No step changes."""

from typing import Any

from django.db import migrations
from django.db.models import Q

from traces import causes, steps
from traces.expressions import stored_text


def fill(apps: Any, schema_editor: Any) -> None:
    calls, runs = (apps.get_model("traces", name).objects for name in ("Call", "Run"))
    suspect = ~Q(error_type="") | Q(said__iregex="error|exception|traceback")
    found = calls.exclude(outcome=None).alias(said=stored_text("outcome__body")).filter(suspect)
    for call_id in list(found.values_list("id", flat=True)):
        call = calls.filter(pk=call_id)
        tool, kind, body = call.values_list("tool", "outcome__kind", "outcome__body").get()
        if isinstance(outcome := steps.read(kind, body), steps.Outcome):
            error_type, failure = causes.columns(tool, outcome)
            call.update(error_type=error_type, failure=failure)
    for run in runs.filter(status="failed").only("id"):
        error = run.steps.filter(kind="error", call=None).order_by("position").last()
        if error and isinstance(outcome := steps.read(error.kind, error.body), steps.Outcome):
            runs.filter(pk=run.pk).update(failure=causes.columns("", outcome)[1])


class Migration(migrations.Migration):
    dependencies = [("traces", "0013_causes")]
    operations = [migrations.RunPython(fill)]
