"""Django's settings for the tests that run in-process. `tests/conftest.py` gives them a home."""

import logging
import os

for name in [name for name in os.environ if name.startswith(("AGENTDESK_", "REDIS_", "DATABASE_"))]:
    del os.environ[name]  # No test may reach the desk of whoever runs it.
if os.environ.get("TEST_DATABASE") == "postgres":
    os.environ["DATABASE_URL"] = "postgresql://postgres@127.0.0.1/chosen-by-each-test"

from agentdesk.settings import *  # noqa: E402, F403

os.environ.pop("DATABASE_URL", None)
SECRET_KEY = "a key for tests alone"
LOGGING_CONFIG = None  # Each command would set it up afresh, and take away pytest's handler.
for name, logger in LOGGING["loggers"].items():  # noqa: F405
    logging.getLogger(name).setLevel(logger["level"])
