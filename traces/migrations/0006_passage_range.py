from typing import Any

from django.db import migrations, models

NO_TERMS = {
    "sqlite": "INSERT INTO traces_terms (traces_terms) VALUES ('delete-all')",
    "postgresql": "TRUNCATE traces_terms",
}


def empty_index(apps: Any, schema_editor: Any) -> None:
    """Its terms are spelled differently from here on. The desk fills it again in the background."""
    schema_editor.execute(NO_TERMS[schema_editor.connection.vendor])
    schema_editor.execute("DELETE FROM traces_passage")
    schema_editor.execute("UPDATE traces_run SET indexed = 0")


class Migration(migrations.Migration):
    dependencies = [("traces", "0005_only_passage")]

    operations = [
        migrations.RemoveIndex(model_name="run", name="run_by_time"),
        migrations.RemoveField(model_name="run", name="only_passage"),
        migrations.AddField("run", "first_passage", models.BigIntegerField(default=0)),
        migrations.AddField("run", "penultimate_passage", models.BigIntegerField(default=0)),
        migrations.AddField("run", "last_passage", models.BigIntegerField(default=0)),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=[
                    "created_at",
                    "id",
                    "first_passage",
                    "penultimate_passage",
                    "last_passage",
                    "erased_at",
                ],
                name="run_by_time",
            ),
        ),
        migrations.RemoveIndex(model_name="call", name="call_by_risk"),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["risk", "run", "number"], name="call_by_risk"),
        ),
        # Last, since PostgreSQL alters no table whose changed rows are still to be checked.
        migrations.RunPython(empty_index, migrations.RunPython.noop),
    ]
