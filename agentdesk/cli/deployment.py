"""`check --deploy`."""

import os
from importlib import import_module

import click
from django.conf import settings
from django.core import checks

from agentdesk.cli import startup
from agentdesk.config import Config
from traces.audit import signing


def check(config: Config) -> None:
    startup.load_django()
    signing.read_private_key(settings.SIGNING_KEY_FILE)
    faults = []
    if settings.PUBLIC_URL.startswith("https://"):
        found = checks.run_checks(include_deployment_checks=True)
        faults += [
            f"{each.id}: {each.msg}"
            for each in found
            if each.is_serious(checks.WARNING) and not each.is_silenced()
        ]
    else:
        faults.append(
            "AGENTDESK_URL is not an https address, so passwords and tokens travel in the open."
        )
    if settings.REDIS_URL:
        for name in ("DATABASE_URL", "AGENTDESK_SECRET_KEY", "AGENTDESK_SIGNING_KEY_FILE"):
            faults += (
                []
                if os.environ.get(name)
                else [f"{name} is not set, so machines may each use their own."]
            )
    if settings.REDIS_URL.startswith("rediss://"):
        tls = import_module("agentdesk.celery").tls_options()  # It needs Django, loaded above.
        if not (tls["ssl_cert_reqs"] and tls["ssl_check_hostname"]):
            faults.append(
                "REDIS_URL turns off the checks of Redis's certificate. "
                "To trust a private authority, name its file with ?ssl_ca_certs= instead."
            )
    if not config.audit.checkpoint_to:
        click.echo("Advice: set audit.checkpoint_to, or a cut or rewritten log cannot be shown up.")
    if faults:
        raise click.ClickException("\n  ".join(["This is not fit for production:", *faults]))
    click.echo("The environment is fit for production.")
