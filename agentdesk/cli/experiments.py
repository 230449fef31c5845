"""The `suite` and `experiment` commands."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import click

from agentdesk.cli import replay, startup
from agentdesk.experiments import actions, files, junit, plans, results, suites
from agentdesk.experiments.experimenter import Experimenter
from agentdesk.experiments.models import Experiment, Status, Suite, Trial
from agentdesk.runtime import privacy
from approvals.models import Halt
from traces import payloads
from traces.actors import SHELL
from traces.refusals import Conflict, Invalid, NotFound, Refusal
from traces.text import count, one_line

_QUIET_S = 15
suite_ = click.Group("suite", help="Make, export and load suites of cases.")


class NotTried(click.ClickException):
    exit_code = 2  # Status 1 says that a case broke, which a wrong name or an outage does not.


@suite_.command("make")
@click.argument("name")
@click.option("--query", "-q", "text", required=True, help="The search that finds its runs.")
@click.option("--failed-calls", is_flag=True, help="Also the first failed call of unmarked runs.")
def make(name: str, text: str, failed_calls: bool) -> None:
    """Make a suite with a case for each decided call and each marked run."""
    startup.open_existing()
    click.echo(suites.make(name, text, failed_calls=failed_calls, actor=SHELL).summary)


@suite_.command("export")
@click.argument("name")
def export(name: str) -> None:
    """Write a suite to standard output."""
    startup.open_existing()
    with privacy.masked():
        sys.stdout.buffer.write(files.export(suites.find(name, SHELL), actor=SHELL).encode())


@suite_.command("load")
@click.argument("file", type=click.File("rb"))
@click.option("--name", help="In place of the name in the file.")
def load(file: IO[bytes], name: str | None) -> None:
    """Add a file's cases to a suite. Each takes the place of the case that has its id."""
    startup.open_or_begin()
    found = files.read(file, getattr(file, "name", "The input"))
    click.echo(suites.add(name or found.name, found.cases, actor=SHELL).summary)


@click.command("experiment")
@click.argument("target", metavar="SUITE_OR_FILE")
@click.option("--system", help="Another system prompt.")
@click.option("--system-file", type=click.File(encoding="utf-8-sig"), help="The same, from a file.")
@click.option("--model", default="", help="Another of the settings' models.")
@click.option("--agent", default="", help="Take the prompt, model and tools from this agent.")
@click.option("--trials", default=1, show_default=True, help="How often to try each case.")
@click.option("--estimate", is_flag=True, help="Only say what it would cost.")
@click.option("--junit", "xml", type=click.File("wb", lazy=False), help="Write JUnit XML here.")
def experiment_(
    target: str, system_file: IO[str] | None, estimate: bool, xml: IO[bytes] | None, **asked: Any
) -> None:
    """Try a suite with another prompt or model. Only the model is called.

    Exits 1 if a case broke, and 2 if a case could not be tried.
    """
    if system_file and asked["system"] is not None:
        raise click.UsageError("Give --system or --system-file, not both.")
    startup.migrate()
    try:
        replay.take_settings()
        if system_file:
            asked["system"] = _prompt(system_file)
        change, suite = plans.Change(**asked), _suite(target)
        _tell_estimate(actions.estimate(suite, change, SHELL))
        if estimate:
            return
        played = _played(actions.start(suite, change, actor=SHELL))
        with privacy.masked():
            report = results.report(played, SHELL)
    except Refusal as refusal:
        raise NotTried(str(refusal)) from None
    _tell(report)
    if xml:
        xml.write(junit.document(report))
    if report.counts["broken"]:
        raise SystemExit(1)
    if report.experiment.status == Status.CANCELLED:
        raise NotTried("The experiment was cancelled.")
    if unanswered := sum(trial.is_unanswered for trial in report.trials):
        raise NotTried(f"The model gave no usable reply in {count(unanswered, 'trial')}.")


def _prompt(file: IO[str]) -> str:
    try:
        return file.read(plans.MAX_PROMPT + 1)
    except UnicodeDecodeError:
        raise Invalid("The prompt's file is not UTF-8 text.") from None


def _suite(target: str) -> Suite:
    """A file's suite is named by its content, so that it never changes one that people edit."""
    if suite := Suite.objects.filter(pk=one_line(target)).first():
        return suite
    try:
        with Path(target).open("rb") as file:
            found = files.read(file, target)
    except OSError as error:
        why = f"is no suite, and cannot be read as a file: {error.strerror}"
        raise NotFound(f"{one_line(target)} {why}.") from None
    name = f"{found.name[:55]}-{payloads.sha256(found.model_dump())[:8]}"
    added = suites.add(name, found.cases, actor=SHELL)
    if added.left_out:
        click.echo(added.summary, err=True)
    return added.suite


def _played(experiment: Experiment) -> Experiment:
    """This process plays the trials, so it needs no worker. A desk that is running helps."""
    work, trials = Experimenter(experiment.id), Trial.objects.filter(experiment=experiment)
    told = time.monotonic()
    try:
        while experiment.status == Status.RUNNING:
            work()
            time.sleep(0.1)
            if time.monotonic() - told > _QUIET_S:
                told, left = time.monotonic(), count(trials.filter(outcome="").count(), "trial")
                held = ", under a halt" if Halt.objects.filter(tool="").exists() else ""
                click.echo(f"{left} to go{held}…", err=True)
            experiment = actions.find(experiment.id, SHELL)
    except KeyboardInterrupt:
        with suppress(Conflict):
            actions.cancel(experiment, actor=SHELL)
    return actions.find(experiment.id, SHELL)


def _tell_estimate(guess: plans.Estimate) -> None:
    cost = "an unknown price" if guess.cost is None else f"a cost of about {guess.cost:,.4f}"
    size = f"{count(guess.cases, 'case')}, {count(guess.requests, 'trial')}"
    click.echo(f"{size}: about {guess.tokens:,} tokens, at {cost}.", err=True)


def _tell(report: results.Report) -> None:
    for result in report.judged:
        if result.standing != "still passing":
            click.echo(f"{result.standing:13}  {one_line(result.case.gist.title, 80)}")
            click.echo(f"{'':13}  {one_line(result.why, 400)} ({result.case.key})")
    for caveat in report.caveats:
        click.echo(f"Warning: {caveat}", err=True)
    click.echo(", ".join(f"{len(report.where(each)):,} {each}" for each in results.STANDINGS) + ".")
