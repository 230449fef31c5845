from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0005_waiters"),
    ]

    operations = [
        migrations.AddField(
            model_name="approval",
            name="end_user",
            field=models.CharField(blank=True, max_length=200),
        ),
    ]
