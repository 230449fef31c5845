#!/usr/bin/env python
"""The `agentdesk` command from a checkout, with Django's own commands beside the desk's."""

import click

from agentdesk import cli

EPILOG = """Django's own commands work too, such as shell, dbshell, makemigrations and
showmigrations; `manage.py help` lists them. Where both have a name, as with check, the desk's
command runs."""


@click.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1)
def django_command(arguments: tuple[str, ...]) -> None:
    from django.core.management import execute_from_command_line

    from agentdesk.cli import startup

    startup.load_django()
    execute_from_command_line()


class Commands(cli.Commands):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        return super().get_command(ctx, cmd_name) or django_command


if __name__ == "__main__":
    Commands(help=cli.main.help, params=cli.main.params, epilog=EPILOG)()
