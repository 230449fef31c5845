from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0002_grant_cwd"),
        ("traces", "0008_known_statuses"),
    ]

    operations = [
        migrations.AddConstraint(
            model_name="request",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("status__in", ["pending", "approved", "rejected", "expired", "cancelled"])
                ),
                name="request_status_is_known",
            ),
        ),
    ]
