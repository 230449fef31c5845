from typing import Any

from django.db import migrations

STATEMENTS = {
    "sqlite": [
        "CREATE VIRTUAL TABLE traces_terms USING "
        "fts5(terms, content='', detail=none, columnsize=0, tokenize=ascii)"
    ],
    "postgresql": [
        "CREATE TABLE traces_terms (rowid bigint PRIMARY KEY, terms tsvector NOT NULL)",
        "CREATE INDEX traces_terms_gin ON traces_terms USING gin (terms)",
        # If it knew that a word is common, the planner would read every document instead.
        "ALTER TABLE traces_terms ALTER terms SET STATISTICS 0",
    ],
}


def create_index(apps: Any, schema_editor: Any) -> None:
    for statement in STATEMENTS[schema_editor.connection.vendor]:
        schema_editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [("traces", "0002_audit_head")]
    operations = [migrations.RunPython(create_index)]
