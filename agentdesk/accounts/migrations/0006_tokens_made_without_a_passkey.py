import json
from typing import Any

from django.db import migrations, models


def spare_tokens_made_by_command(apps: Any, _: object) -> None:
    """Only the audit log says how each existing token was made. A damaged line says nothing."""
    tokens = apps.get_model("accounts", "Token").objects
    tokens.update(made_without_passkey=True)
    records = apps.get_model("traces", "AuditRecord").objects.filter(action="token.created")
    for line in records.filter(actor="system").values_list("line", flat=True):
        try:
            token = json.loads(line)["token"]
        except (ValueError, KeyError, TypeError):
            continue
        tokens.filter(pk=token).update(made_without_passkey=False)


class Migration(migrations.Migration):
    dependencies = [("accounts", "0005_passkeys")]

    operations = [
        migrations.AddField("token", "made_without_passkey", models.BooleanField(default=False)),
        migrations.RunPython(spare_tokens_made_by_command, migrations.RunPython.noop),
    ]
