from django.db import migrations, models

FILL = """
UPDATE traces_run SET
    first_passage = (SELECT min(id) FROM traces_passage WHERE run_id = traces_run.id),
    last_passage = (SELECT max(id) FROM traces_passage WHERE run_id = traces_run.id)
WHERE id IN (SELECT run_id FROM traces_passage)
"""


class Migration(migrations.Migration):
    dependencies = [("traces", "0005_only_passage")]

    operations = [
        migrations.RemoveIndex(model_name="run", name="run_by_time"),
        migrations.RemoveField(model_name="run", name="only_passage"),
        migrations.AddField("run", "first_passage", models.BigIntegerField(default=0)),
        migrations.AddField("run", "last_passage", models.BigIntegerField(default=0)),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["created_at", "id", "first_passage", "last_passage", "erased_at"],
                name="run_by_time",
            ),
        ),
        migrations.RemoveIndex(model_name="call", name="call_by_risk"),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["risk", "run", "number"], name="call_by_risk"),
        ),
        # Last, since PostgreSQL alters no table whose changed rows are still to be checked.
        migrations.RunSQL(FILL, migrations.RunSQL.noop),
    ]
