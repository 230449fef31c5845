from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("traces", "0004_append_only"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="only_passage",
            field=models.BigIntegerField(null=True),
        ),
    ]
