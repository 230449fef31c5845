from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0006_end_users"),
    ]

    operations = [
        migrations.AddField(
            model_name="request",
            name="end_user",
            field=models.CharField(blank=True, max_length=200),
        ),
    ]
