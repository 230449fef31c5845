import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import traces.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Step",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("position", models.IntegerField()),
                ("kind", models.CharField(max_length=16)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("duration_ms", models.BigIntegerField(null=True)),
                ("body", traces.fields.PayloadField()),
            ],
        ),
        migrations.CreateModel(
            name="AuditHead",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("seq", models.BigIntegerField()),
                ("hash", models.CharField(max_length=64)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Call",
            fields=[
                ("id", models.CharField(max_length=24, primary_key=True, serialize=False)),
                ("number", models.IntegerField()),
                ("round", models.IntegerField()),
                ("slot", models.IntegerField()),
                ("tool", models.CharField(max_length=200)),
                ("risk", models.CharField(blank=True, max_length=2)),
                ("needs", models.TextField(blank=True)),
                ("grant", models.CharField(blank=True, max_length=24)),
                ("status", models.CharField(max_length=16)),
                ("error_type", models.CharField(blank=True, max_length=32)),
                ("arguments", traces.fields.PayloadField()),
                ("repairs", traces.fields.PayloadField(default=list)),
                ("before_edits", traces.fields.PayloadField(null=True)),
                ("recovery", traces.fields.PayloadField(default=list)),
                ("faulted", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("started_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("attempts", models.IntegerField(default=0)),
                ("in_doubt", models.BooleanField(default=False)),
                ("deadline", models.DateTimeField(null=True)),
                ("by_caller", models.BooleanField(default=False)),
                ("wanted_at", models.DateTimeField(null=True)),
                ("undelivered", models.CharField(max_length=64, null=True)),
                ("due_at", models.DateTimeField(null=True)),
                (
                    "follows",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="successor",
                        to="traces.call",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.CharField(max_length=24, primary_key=True, serialize=False)),
                ("agent", models.CharField(max_length=200)),
                ("mode", models.CharField(default="live", max_length=16)),
                ("title", models.CharField(max_length=200)),
                ("status", models.CharField(default="queued", max_length=16)),
                ("stop_reason", models.CharField(blank=True, max_length=32)),
                ("context", traces.fields.PayloadField(default=dict)),
                ("model", models.CharField(blank=True, max_length=200)),
                ("max_steps", models.IntegerField(default=0)),
                ("salt", models.CharField(default=traces.fields.new_salt, max_length=64)),
                ("started_with_token", models.CharField(blank=True, max_length=24)),
                ("requesters", traces.fields.PayloadField(default=list)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("ended_at", models.DateTimeField(null=True)),
                ("erased_at", models.DateTimeField(null=True)),
                ("inherited", models.IntegerField(default=0)),
                ("follows_origin", models.BooleanField(default=False)),
                ("idle_s", models.FloatField(default=0)),
                ("attended", models.BooleanField(default=False)),
                ("source", traces.fields.PayloadField(default=dict)),
                ("import_key", models.CharField(max_length=64, null=True)),
                ("reward", models.FloatField(null=True)),
                ("verdict", models.CharField(blank=True, max_length=8)),
                ("verdict_class", models.CharField(blank=True, max_length=16)),
                ("indexed", models.IntegerField(default=0)),
                ("step_count", models.IntegerField(default=0)),
                ("call_count", models.IntegerField(default=0)),
                ("input_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("cost", models.FloatField(null=True)),
                ("active_ms", models.BigIntegerField(default=0)),
                ("draft", traces.fields.PayloadField(default=str)),
                ("recoveries", models.IntegerField(default=0)),
                ("round", models.IntegerField(default=0)),
                ("turns", models.IntegerField(default=0)),
                ("due_at", models.DateTimeField(null=True)),
                ("leased", models.BooleanField(default=False)),
                ("epoch", models.IntegerField(default=0)),
                ("takeovers", models.IntegerField(default=0)),
                ("model_failures", models.IntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Setup",
            fields=[
                ("hash", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("system", traces.fields.PayloadField()),
                ("tools", traces.fields.PayloadField()),
            ],
        ),
        migrations.CreateModel(
            name="Attachment",
            fields=[
                (
                    "step",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="traces.step",
                    ),
                ),
                ("value", traces.fields.PayloadField()),
            ],
        ),
        migrations.CreateModel(
            name="AuditRecord",
            fields=[
                ("seq", models.BigIntegerField(primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
                ("actor", models.CharField(max_length=150)),
                ("action", models.CharField(max_length=32)),
                ("run", models.CharField(blank=True, max_length=24)),
                ("tool", models.CharField(blank=True, max_length=200)),
                ("agent", models.CharField(blank=True, max_length=64)),
                ("risk", models.CharField(blank=True, max_length=2)),
                ("call", models.CharField(blank=True, max_length=24)),
                ("step", models.IntegerField(default=0)),
                ("hash", models.CharField(max_length=64)),
                ("line", models.TextField()),
            ],
            options={
                "indexes": [
                    models.Index(fields=["actor", "seq"], name="audit_by_actor"),
                    models.Index(fields=["action", "seq"], name="audit_by_action"),
                    models.Index(fields=["run", "seq"], name="audit_by_run"),
                    models.Index(fields=["tool", "seq"], name="audit_by_tool"),
                    models.Index(fields=["agent", "seq"], name="audit_by_agent"),
                    models.Index(fields=["risk", "seq"], name="audit_by_risk"),
                    models.Index(fields=["at", "seq"], name="audit_by_at"),
                ],
            },
        ),
        migrations.AddField(
            model_name="step",
            name="call",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="steps",
                to="traces.call",
            ),
        ),
        migrations.AddField(
            model_name="call",
            name="outcome",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="traces.step",
            ),
        ),
        migrations.AddField(
            model_name="call",
            name="turn",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="proposed_calls",
                to="traces.step",
            ),
        ),
        migrations.AddField(
            model_name="step",
            name="run",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="steps",
                to="traces.run",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="answer",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="traces.step",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="origin",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="replays",
                to="traces.run",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="started_by",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.CreateModel(
            name="Passage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("first", models.IntegerField()),
                ("last", models.IntegerField()),
                ("up_to", models.IntegerField()),
                ("checksum", models.BigIntegerField()),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="traces.run",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="call",
            name="run",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="calls",
                to="traces.run",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="setup",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to="traces.setup"
            ),
        ),
        migrations.CreateModel(
            name="TraceSpan",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("span_id", models.CharField(max_length=64)),
                ("deflated", models.BinaryField()),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="traces.run",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="step",
            constraint=models.UniqueConstraint(fields=("run", "position"), name="one_per_position"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="call_due"
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("undelivered__isnull", False)),
                fields=["undelivered"],
                name="call_undelivered",
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("ended_at__isnull", True)),
                fields=["run", "due_at"],
                name="call_open",
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("ended_at__isnull", True)),
                fields=["status"],
                name="call_open_by_status",
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["tool", "run", "status"], name="call_by_tool"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["status", "run", "tool"], name="call_by_status"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["risk", "run"], name="call_by_risk"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["error_type", "run"], name="call_by_error_type"),
        ),
        migrations.AddConstraint(
            model_name="call",
            constraint=models.UniqueConstraint(fields=("run", "number"), name="one_per_number"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["created_at", "id"], name="run_by_time"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["status", "created_at", "id"], name="run_by_status"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="run_due"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("indexed__lt", models.F("step_count"))),
                fields=["id"],
                name="run_unindexed",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("import_key__isnull", False)),
                fields=("import_key",),
                name="imported_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="tracespan",
            constraint=models.UniqueConstraint(fields=("run", "span_id"), name="one_per_span"),
        ),
    ]
