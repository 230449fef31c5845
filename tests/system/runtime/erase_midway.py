"""Run as a program in a stopped desk's home, with a run's id and paths.

It asks for each path again and again, erasing the run before its first query, then before its
second, and so on. Each erasure is rolled back. It prints the answers' statuses by path.
"""

import json
import os
import sys
from itertools import count

from agentdesk.cli import startup

startup.load_django()

from django.contrib.auth import get_user_model  # noqa: E402
from django.db import connection, transaction  # noqa: E402
from django.test import Client  # noqa: E402

from traces import erasure  # noqa: E402
from traces.actors import SHELL  # noqa: E402


def statuses(client, run_id, path):
    for moment in count():
        queries = count()

        def interrupt(execute, *arguments, moment=moment, queries=queries):
            if next(queries) == moment:
                erasure._erase(run_id, "by hand", SHELL)
            return execute(*arguments)

        with transaction.atomic():
            with connection.execute_wrapper(interrupt):
                status = client.get(path).status_code
            transaction.set_rollback(True)
        yield status
        if next(queries) <= moment:  # it was not interrupted
            return


if __name__ == "__main__":
    run_id, *paths = sys.argv[1:]
    headers = {"host": "localhost", "authorization": f"Bearer {os.environ['TOKEN']}"}
    client = Client(headers=headers, raise_request_exception=False)
    admin = get_user_model().objects.get(username="admin")
    client.force_login(admin, "django.contrib.auth.backends.ModelBackend")
    connection.close = lambda: None  # routes that can wait give up their connection
    print(json.dumps({path: list(statuses(client, run_id, path)) for path in paths}))
