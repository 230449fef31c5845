"""What `check --deploy` finds unfit for production. Django must be loaded first."""

import os
from collections.abc import Iterator

from django.conf import settings
from django.core import checks

from agentdesk.celery import tls_options
from traces.audit import signing


def faults() -> Iterator[str]:
    signing.read_private_key(settings.SIGNING_KEY_FILE)
    if settings.PUBLIC_URL.startswith("https://"):
        for each in checks.run_checks(include_deployment_checks=True):
            if each.level >= checks.WARNING and each.id not in settings.SILENCED_SYSTEM_CHECKS:
                yield f"{each.id}: {each.msg}"
    else:
        yield "AGENTDESK_URL is not an https address, so passwords and tokens travel in the open."
    for name in ("DATABASE_URL", "AGENTDESK_SECRET_KEY", "AGENTDESK_SIGNING_KEY_FILE"):
        if settings.REDIS_URL and not os.environ.get(name):
            yield f"{name} is not set, so machines may each use their own."
    if settings.REDIS_URL.startswith("rediss://"):
        tls = tls_options()
        if not (tls["ssl_cert_reqs"] and tls["ssl_check_hostname"]):
            yield (
                "REDIS_URL turns off the checks of Redis's certificate. "
                "To trust a private authority, name its file with ?ssl_ca_certs= instead."
            )
