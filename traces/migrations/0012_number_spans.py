"""Fill the new columns of the spans that are stored already. Their runs' steps stay as they are."""

import json
import zlib
from datetime import UTC, datetime
from typing import Any

from django.db import migrations


def fill(apps: Any, schema_editor: Any) -> None:
    runs, spans = (apps.get_model("traces", name).objects for name in ("Run", "TraceSpan"))
    for run in runs.filter(pk__in=spans.values("run")).only("context").iterator():
        rows = list(spans.filter(run=run).order_by("id"))
        for row_number, row in enumerate(rows, 1):
            span = json.loads(zlib.decompress(row.deflated))
            row.number, row.parent, row.failed = (
                row_number,
                span["parent"][:64],
                bool(span["error"]),
            )
            row.started_at = datetime.fromtimestamp(span["start"], UTC)
        spans.bulk_update(rows, ["number", "parent", "failed", "started_at"], batch_size=100)
        session = run.context.get("session", "")
        runs.filter(pk=run.pk).update(
            trace=span["trace"],
            session=session if 0 < len(session) <= 200 and session.isprintable() else None,
            span_count=len(rows),
            spans_read=len(rows),
        )


class Migration(migrations.Migration):
    dependencies = [("traces", "0011_traces")]
    operations = [migrations.RunPython(fill)]
