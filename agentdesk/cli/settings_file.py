"""The `init` and `check` commands, which work on the settings file without a desk."""

import os
from importlib.resources import files

import click

from agentdesk import environment, state
from agentdesk.cli import startup
from agentdesk.config import Config, Tool
from agentdesk.providers import prices, probe
from agentdesk.settings_file import advice, reader
from approvals import policy
from approvals.fates import Fate, fate_of
from traces.messages import Failure
from traces.refusals import Conflict
from traces.text import count, one_line, reveal
from traces.vocabulary import Risk

_WIDEST_NAME = 60


@click.command("init")
def init_() -> None:
    """Write a starter agentdesk.toml and tools.py, which run as they are."""
    home = environment.home()
    starters = {name: home / name for name in (reader.FILE_NAME, "tools.py")}
    for path in starters.values():
        if path.exists():
            raise Conflict(f"{path} already exists, so nothing was written.")
    home.mkdir(parents=True, exist_ok=True)
    for name, path in starters.items():
        path.write_bytes(files("agentdesk").joinpath("starter", name).read_bytes())
    click.echo(
        f"Wrote {' and '.join(starters)} in {home}. Next:\n\n"
        "  agentdesk user add admin --role admin\n"
        "  agentdesk serve"
    )


@click.command("check")
@click.option("--deploy", is_flag=True, help="Also check the environment's fitness for production.")
@click.option("--models", is_flag=True, help="Also have each model make one small tool call.")
def check_(deploy: bool, models: bool) -> None:
    """Report every mistake in agentdesk.toml, and each tool's effective risk."""
    config = (loaded := reader.load(reader.home_file())).config
    width = min(max(map(len, config.tools), default=0), _WIDEST_NAME)
    for name, tool in config.tools.items():
        first, *more = _explain(name, tool, config)
        click.echo(f"{name:{width}}  {first}")
        for line in more:
            click.echo(f"{'':{width}}      {reveal(line)}")
    for warning in (*loaded.warnings, *_empty_groups(config)):
        click.echo(f"Warning: {reveal(warning)}")
    sizes = [count(len(getattr(config, f"{kind}s")), kind) for kind in ("agent", "tool", "rule")]
    left_out = f" Left out: {count(len(config.left_out), 'tool')}." if config.left_out else ""
    click.echo(f"{reader.FILE_NAME} is valid: {', '.join(sizes)}.{left_out}")
    if models:
        _check_models(config)
    if deploy:
        _check_deployment(config)


def _check_models(config: Config) -> None:
    faulty = 0
    for name, model in config.models.items():
        if model.provider == "scripted":
            click.echo(f"models.{name} is scripted, so there is nothing to try.")
        elif fault := probe.fault_of(model):
            faulty += 1
            said = one_line(environment.redact(fault, config.secret_variables), 600)
            click.echo(f"models.{name} does not work. {said}")
        else:
            unpriced = "" if prices.are_known(model) else " Its prices are not known."
            click.echo(f"models.{name} works: it called the test tool.{unpriced}")
    if faulty:
        raise click.ClickException(f"{count(faulty, 'model')} did not make the test call.")


def _check_deployment(config: Config) -> None:
    startup.load_django()
    from agentdesk.cli import deployment

    faults = list(deployment.faults())
    if not config.audit.checkpoint_to:
        click.echo("Advice: set audit.checkpoint_to, or a cut or rewritten log cannot be shown up.")
    if faults:
        raise click.ClickException("\n  ".join(["This is not fit for production:", *faults]))
    click.echo("The environment is fit for production.")


def _empty_groups(config: Config) -> list[str]:
    """`check` reads the accounts if there is a database, but must never create one."""
    has_database = os.environ.get("DATABASE_URL") or state.sqlite_file().exists()
    named = [agent.groups for agent in config.agents.values()]
    named += [rule.groups + rule.escalate_to for rule in config.rules]
    if not has_database or not any(named):
        return []
    startup.load_django()
    from agentdesk.cli import membership

    return list(membership.warnings(config))


def _explain(name: str, tool: Tool, config: Config) -> list[str]:
    rules = [rule for rule in config.rules if rule.covers(name)]
    always = policy.without_conditions(name, tool.risk, rules)
    if isinstance(fate := fate_of(always), Failure):
        effect = "It is always denied."
    elif fate == Fate.CLEARED:
        effect = "It runs without asking."
    else:
        effect = f"It waits for {'a confirmation' if always.risk == Risk.L2 else 'approval'}."
    lines = [f"{always.risk}  {always.why[0]} {effect}"]
    lines += [f"Rule {rule.name}: {rule.summary}" for rule in rules]
    if tool.served and tool.served.route and tool.description == tool.served.description:
        return lines  # A document may have a thousand operations, and each one's page has advice.
    if lacking := [point.topic for point in advice.review(tool) if point.advice]:
        lines.append(f"Advice: its description could say more on: {', '.join(lacking)}.")
    return lines + [f"Advice: {fault}" for fault in advice.broken_examples(tool)]
