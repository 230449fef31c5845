from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("traces", "0007_requester_tokens_and_cwd"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="call",
            name="call_undelivered",
        ),
        migrations.RenameField(model_name="call", old_name="undelivered", new_name="join_key"),
        migrations.AlterField(
            model_name="call",
            name="status",
            field=models.CharField(
                choices=[
                    ("pending", "pending"),
                    ("approved", "approved"),
                    ("running", "running"),
                    ("succeeded", "succeeded"),
                    ("failed", "failed"),
                    ("unknown", "unknown"),
                    ("invalid", "invalid"),
                    ("denied", "denied"),
                    ("rejected", "rejected"),
                    ("expired", "expired"),
                    ("cancelled", "cancelled"),
                ],
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="mode",
            field=models.CharField(
                choices=[
                    ("live", "live"),
                    ("external", "external"),
                    ("recorded", "recorded"),
                    ("dry", "dry"),
                    ("imported", "imported"),
                ],
                default="live",
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="status",
            field=models.CharField(
                choices=[
                    ("queued", "queued"),
                    ("running", "running"),
                    ("waiting", "waiting"),
                    ("completed", "completed"),
                    ("failed", "failed"),
                    ("cancelled", "cancelled"),
                ],
                default="queued",
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="step",
            name="kind",
            field=models.CharField(
                choices=[
                    ("message", "message"),
                    ("turn", "turn"),
                    ("request", "request"),
                    ("decision", "decision"),
                    ("result", "result"),
                    ("error", "error"),
                    ("recovery", "recovery"),
                    ("notice", "notice"),
                    ("review", "review"),
                ],
                max_length=16,
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("join_key__isnull", False)),
                fields=["join_key"],
                name="call_by_join_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="call",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "status__in",
                        [
                            "pending",
                            "approved",
                            "running",
                            "succeeded",
                            "failed",
                            "unknown",
                            "invalid",
                            "denied",
                            "rejected",
                            "expired",
                            "cancelled",
                        ],
                    )
                ),
                name="call_status_is_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="call",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("ended_at__isnull", False),
                    ("status__in", ["pending", "approved", "running", "unknown"]),
                    _connector="OR",
                ),
                name="open_call_has_an_open_status",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("mode__in", ["live", "external", "recorded", "dry", "imported"])
                ),
                name="run_mode_is_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "status__in",
                        ["queued", "running", "waiting", "completed", "failed", "cancelled"],
                    )
                ),
                name="run_status_is_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="step",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "kind__in",
                        [
                            "message",
                            "turn",
                            "request",
                            "decision",
                            "result",
                            "error",
                            "recovery",
                            "notice",
                            "review",
                        ],
                    )
                ),
                name="step_kind_is_known",
            ),
        ),
    ]
