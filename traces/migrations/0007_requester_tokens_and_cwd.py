import json
from typing import Any

from django.db import migrations, models
from django.db.models import Value
from django.db.models.functions import Concat

import traces.fields


def find_requester_tokens(apps: Any, schema_editor: Any) -> None:
    """Only the audit log knows which tokens wrote to a run after it had started."""
    runs = apps.get_model("traces", "Run").objects
    first = Concat(Value('["'), "started_with_token", Value('"]'), output_field=models.TextField())
    runs.exclude(started_with_token="").update(requester_tokens=first)

    def add(run_id: str, tokens: list[str]) -> None:
        for known in runs.filter(pk=run_id).values_list("requester_tokens", flat=True):
            if new := [token for token in tokens if token not in known]:
                runs.filter(pk=run_id).update(requester_tokens=known + new)

    records = apps.get_model("traces", "AuditRecord").objects.order_by("seq")
    for line in records.filter(action__in=["run.continued", "run.replayed"]).values_list(
        "line", flat=True
    ):
        try:
            fields = json.loads(line)
        except ValueError:
            continue  # A damaged record is for `audit verify` to report.
        if origin := fields.get("origin"):
            for tokens in runs.filter(pk=origin).values_list("requester_tokens", flat=True):
                add(fields["run"], tokens)
        elif token := fields["actor"].get("token"):
            add(fields["run"], [token])


def doubt_failed_writes(apps: Any, schema_editor: Any) -> None:
    """Nothing says which of them had taken effect, so runs that go on ask before a repeat."""
    apps.get_model("traces", "Call").objects.filter(
        run__ended_at=None, status="failed", error_type="tool_error", risk__in=["L2", "L3"]
    ).update(broke_midway=True)


class Migration(migrations.Migration):
    dependencies = [("traces", "0006_passage_range")]
    operations = [
        migrations.AddField("run", "requester_tokens", traces.fields.PayloadField(default=list)),
        migrations.AddField("call", "cwd", traces.fields.PayloadField(default=str)),
        migrations.AddField("call", "broke_midway", models.BooleanField(default=False)),
        migrations.AddField("call", "waits_from", models.IntegerField(null=True)),
        migrations.RunPython(find_requester_tokens),
        migrations.RunPython(doubt_failed_writes),
    ]
