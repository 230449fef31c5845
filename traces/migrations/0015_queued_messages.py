from django.db import migrations

import traces.fields


class Migration(migrations.Migration):
    dependencies = [
        ("traces", "0014_find_causes"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="queued",
            field=traces.fields.PayloadField(default=list),
        ),
    ]
