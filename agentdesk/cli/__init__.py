"""The `agentdesk` command.

A command's module is imported only when it runs, so that the hook starts without Django.
"""

from importlib import import_module
from typing import Any

import click

from traces import priority
from traces.priority import Priority
from traces.refusals import Refusal

# For each command, this has the module that defines it as `NAME_`, whether Django must be loaded
# before that module is imported, and the summary that `--help` lists.
_COMMANDS = {
    "demo": ("demo", False, "Serve a sample desk."),
    "init": ("settings_file", False, "Write a starter agentdesk.toml and tools.py."),
    "check": ("settings_file", False, "Report mistakes in the settings, and each tool's risk."),
    "apply": ("server", True, "Put the settings in force, without a restart."),
    "serve": ("server", True, "Serve the pages and the API."),
    "worker": ("server", True, "Run agents and tools beside a server (needs Redis)."),
    "user": ("accounts", True, "Add, change and confirm accounts."),
    "token": ("accounts", True, "Create, list and revoke API tokens."),
    "import": ("transfer", True, "Import runs that were recorded elsewhere."),
    "export": ("transfer", True, "Write runs out as JSON Lines."),
    "replay": ("replay", True, "Replay runs, and report how they differ."),
    "suite": ("experiments", True, "Make, export and load suites of cases."),
    "experiment": ("experiments", True, "Try a suite with another prompt or model."),
    "policy": ("policy", True, "Try a draft of the settings on past calls."),
    "hook": ("hook", False, "Put the gate in front of Claude Code."),
    "audit": ("audit", False, "Verify, export and reconcile the audit log."),
    "erase": ("erasure", True, "Erase the content of runs."),
    "backup": ("backup", True, "Copy an embedded desk while it runs."),
    "halt": ("halts", True, "Start nothing new, for a tool, an agent or everything."),
    "resume": ("halts", True, "Lift a halt."),
}
# These can begin a desk, whose keys Django must find as it loads. The others look for a desk that
# is there, so in a wrong folder they must not leave new keys behind.
_MAKE_KEYS = ("apply", "serve", "worker", "import", "replay", "experiment")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, needs_django, _ = _COMMANDS[cmd_name]
        if needs_django:
            startup = import_module("agentdesk.cli.startup")
            startup.load_django(make_keys=cmd_name in _MAKE_KEYS)
        command: click.Command = getattr(import_module(f"agentdesk.cli.{module}"), f"{cmd_name}_")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, _, summary) in _COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with priority.of(Priority.BULK):  # A command's statements may take long.
                return super().invoke(ctx)
        except Refusal as refusal:
            raise click.ClickException(str(refusal)) from None


@click.group("agentdesk", cls=Commands)
@click.version_option(package_name="agentdesk-server")
def main() -> None:
    """Run LLM agents, approve their risky tool calls, and keep the record.

    The desk lives in AGENTDESK_HOME, or else in the current folder.
    """
