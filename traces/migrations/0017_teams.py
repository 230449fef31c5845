import django.db.models.deletion
from django.db import migrations, models

import traces.fields


class Migration(migrations.Migration):
    dependencies = [
        ("traces", "0016_calls_by_end"),
    ]

    operations = [
        migrations.CreateModel(
            name="Custody",
            fields=[
                ("agent", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("groups", traces.fields.PayloadField(default=list)),
                ("erase_after_days", models.FloatField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Mention",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("agent", models.CharField(max_length=200)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="mentions",
                        to="traces.run",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("agent", "run"), name="one_mention_each")
                ],
            },
        ),
    ]
