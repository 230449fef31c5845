"""The private folder in a desk's home, which holds its keys and, on SQLite, its database."""

import os
import secrets
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agentdesk import environment
from traces.audit import signing


def folder() -> Path:
    return environment.home() / ".agentdesk"


def sqlite_file() -> Path:
    return folder() / "desk.sqlite3"


def secret_key() -> str:
    """The key is empty until `create` has made one."""
    stored = folder() / "secret_key"
    return os.environ.get("AGENTDESK_SECRET_KEY") or (stored.read_text() if stored.exists() else "")


def signing_key_file() -> Path:
    return Path(os.environ.get("AGENTDESK_SIGNING_KEY_FILE") or folder() / "signing_key.pem")


def create() -> None:
    """Make the folder, and each key that the environment does not give."""
    folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    if not os.environ.get("AGENTDESK_SECRET_KEY"):
        _generate(folder() / "secret_key", lambda: secrets.token_urlsafe(50).encode())
    if not os.environ.get("AGENTDESK_SIGNING_KEY_FILE"):
        _generate(signing_key_file(), signing.new_private_key)


def _generate(path: Path, make: Callable[[], bytes]) -> None:
    if path.exists():
        return
    # Linking a finished file means that processes starting together all read the same key.
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
        draft.write(make())
        draft.flush()
        os.link(draft.name, path)
