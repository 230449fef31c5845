"""What differs between two versions of the settings, in a form that can stand in the audit log."""

from urllib.parse import urlsplit

from agentdesk.addresses import is_url
from traces import payloads
from traces.payloads import Json, JsonObject

_LONGEST = 200
# Each of these is one table, even if all that it holds is a table of its own.
_SINGLE_TABLES = ("server", "audit", "privacy", "sso")


def between(old: JsonObject, new: JsonObject) -> dict[str, list[Json]]:
    """Give each changed key's value before and after. An added or removed table is one key."""
    before, after = _tables(old), _tables(new)
    changes = {}
    for name in before | after:
        if name not in before or name not in after:
            changes[name] = [_brief_table(before.get(name)), _brief_table(after.get(name))]
            continue
        for key in before[name] | after[name]:
            pair = [before[name].get(key), after[name].get(key)]
            if pair[0] != pair[1]:
                changes[f"{name}.{key}".removeprefix(".")] = list(map(_brief, pair))
    return changes


def _tables(document: JsonObject) -> dict[str, JsonObject]:
    code = document.get("code_version", "")[:12] or None
    tables = {"": {"code": code}, "server": {}, "audit": {}}
    for kind, content in document.get("config", {}).items():
        if isinstance(content, list):
            tables |= {f"{kind}.{each['name']}": each for each in content}
        elif kind not in _SINGLE_TABLES and all(
            isinstance(each, dict) for each in content.values()
        ):
            tables |= {f"{kind}.{name}": each for name, each in content.items()}
        else:
            tables[kind] = content
    return tables


def _brief_table(table: JsonObject | None) -> Json:
    return None if table is None else {key: _brief(value) for key, value in table.items()}


def _brief(value: Json) -> Json:
    """The log goes to outsiders, and an address's path may be a secret. Long text is hashed."""
    mark = f"#{payloads.sha256(value)[:12]}"
    if isinstance(value, str) and is_url(value):
        return f"{urlsplit(value).netloc}{mark}"
    return mark if isinstance(value, dict) or len(payloads.dumps(value)) > _LONGEST else value
