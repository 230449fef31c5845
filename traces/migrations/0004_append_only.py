from typing import Any

from django.db import migrations

TABLE, WHY = "traces_auditrecord", "audit records cannot be changed or removed"
REFUSE = f"BEGIN SELECT RAISE(ABORT, '{WHY}'); END"
STATEMENTS = {
    "sqlite": [
        f"CREATE TRIGGER audit_no_update BEFORE UPDATE ON {TABLE} {REFUSE}",
        f"CREATE TRIGGER audit_no_delete BEFORE DELETE ON {TABLE} {REFUSE}",
        # INSERT OR REPLACE would remove a row without firing the trigger above.
        f"CREATE TRIGGER audit_no_replace BEFORE INSERT ON {TABLE} "
        f"WHEN EXISTS (SELECT 1 FROM {TABLE} WHERE seq = NEW.seq) {REFUSE}",
    ],
    "postgresql": [
        "CREATE FUNCTION audit_refuse() RETURNS trigger LANGUAGE plpgsql "
        f"AS $$ BEGIN RAISE EXCEPTION '{WHY}'; END $$",
        f"CREATE TRIGGER audit_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {TABLE} "
        "EXECUTE FUNCTION audit_refuse()",
    ],
}


def create_triggers(apps: Any, schema_editor: Any) -> None:
    for statement in STATEMENTS[schema_editor.connection.vendor]:
        schema_editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [("traces", "0003_search_index")]
    operations = [migrations.RunPython(create_triggers)]
