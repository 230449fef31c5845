import json
from typing import Any

from django.db import migrations


def read_makers_from_the_log(apps: Any, _: object) -> None:
    """Only the audit log says who made each existing token. A damaged line says nothing."""
    tokens = apps.get_model("accounts", "Token").objects
    users = apps.get_model("accounts", "User").objects
    records = apps.get_model("traces", "AuditRecord").objects.filter(action="token.created")
    for line in records.values_list("line", flat=True):
        try:
            record = json.loads(line)
            token, maker = record["token"], users.filter(pk=record["actor"].get("id")).first()
        except (ValueError, KeyError, TypeError):
            continue
        if maker:
            tokens.filter(pk=token).exclude(user=maker).update(made_by=maker)


class Migration(migrations.Migration):
    dependencies = [("accounts", "0002_token_makers_and_forms"), ("traces", "0001_initial")]

    operations = [migrations.RunPython(read_makers_from_the_log, migrations.RunPython.noop)]
