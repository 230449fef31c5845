"""Run as a program in a desk's home: prints how many queries each of the given pages takes."""

import json
import sys

from agentdesk.cli import startup

if __name__ == "__main__":
    startup.load_django()
    from django.contrib.auth import get_user_model
    from django.db import connection
    from django.test import Client
    from django.test.utils import CaptureQueriesContext

    from traces.models import Run
    from traces.search import index

    index.catch_up(Run.objects.all())
    client, counts = Client(headers={"host": "localhost"}), []
    viewer = get_user_model().objects.get(username="viewer")
    client.force_login(viewer, "django.contrib.auth.backends.ModelBackend")
    client.get("/runs/")  # the first request reads the settings
    for path in sys.argv[1:]:
        with CaptureQueriesContext(connection) as captured:
            assert client.get(path).status_code == 200
        counts.append(len(captured))
    print(json.dumps(counts))
