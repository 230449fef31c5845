"""Note for each suite whose content its cases have."""

from typing import Any

from django.db import migrations

import traces.fields
from traces import payloads


def fill(apps: Any, schema_editor: Any) -> None:
    for suite in apps.get_model("experiments", "Suite").objects.all():
        agents = {scene.get("agent") for scene in suite.cases.values_list("scene", flat=True)}
        agents = agents.union(*suite.cases.values_list("run__agent", "run__mentions__agent"))
        suite.agents = sorted(map(payloads.sha256, filter(None, agents)))
        suite.save()


class Migration(migrations.Migration):
    dependencies = [
        ("experiments", "0001_initial"),
        ("traces", "0018_find_mentions"),
    ]

    operations = [
        migrations.AddField(
            model_name="suite",
            name="agents",
            field=traces.fields.PayloadField(default=list),
        ),
        migrations.RunPython(fill),
    ]
