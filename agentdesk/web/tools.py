"""The pages under Tools: each tool's declaration and record, and the back-test of rules."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from difflib import unified_diff
from itertools import islice

from django import forms
from django.db.models import Case, Count, Q, QuerySet, Value, When
from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.config import Config, Served
from agentdesk.providers.hosted import FORMATS
from agentdesk.runtime import backtest, in_force
from agentdesk.settings_file import advice, reader, rule_lint
from agentdesk.web.forms import Form, Text
from agentdesk.web.pages import PageRequest, page, render_form
from approvals import policy, suggestions
from approvals.models import Halt
from traces import payloads
from traces.actors import Ability
from traces.analysis import statistics
from traces.formats import portable
from traces.models import Call
from traces.models.call import INFERRED
from traces.payloads import JsonObject
from traces.refusals import NotFound
from traces.search import finder, query
from traces.vocabulary import REAL_MODES, CallStatus, Risk

BACKTEST_RUNS = 2_000
_RECORD = {
    "All": "",
    "Invalid arguments": "call:invalid",
    "Failed": "call:failed",
    "Rejected": "call:rejected",
    "Denied by a rule": "call:denied",
}


@page("GET", needs=Ability.READ_ALL)
def tool_list(request: PageRequest) -> HttpResponse:
    config = in_force.current().config
    counts = _counts(Call.objects.own())
    tools = [_describe(config, name) | {"record": counts[name]} for name in config.tools]
    return render(request, "tools/list.html", {"tools": tools})


class AcceptChangeForm(Form):
    seen = Text()


@page("GET", "POST", needs=Ability.READ_ALL)
def tool_page(request: PageRequest, name: str) -> HttpResponse:
    if (form := AcceptChangeForm.of(request)).is_valid():
        in_force.accept_change(name, form.cleaned_data["seen"], actor=request.actor)
        remains = name in in_force.current().config.tools
        return redirect("tool", name) if remains else redirect("tools")
    config = in_force.current().config
    if name not in config.tools:
        raise NotFound("The settings in force have no such tool.")
    tool, calls = config.tools[name], Call.objects.own().filter(tool=name)
    tools = [each.declaration(key) for key, each in config.tools.items()]
    own = tool.declaration(name)
    declarations = {
        provider: format.declare(portable.Names(tools, provider).declaration(own))
        for provider, format in FORMATS.items()
    }
    context = _describe(config, name) | {
        "record": list(_record(name, calls)),
        "latency": statistics.latency(calls.filter(run__mode__in=REAL_MODES)),
        "declarations": declarations,
        "change": None,
        "suggestions": [
            (each, _as_toml([each.rule]), _as_toml([*config.rules, each.rule]))
            for each in suggestions.for_tool(name, tool.risk, config.rules, request.actor)
        ],
    }
    if tool.served and (halt := Halt.objects.filter(tool=name, change__isnull=False).first()):
        context["change"] = _difference(tool.served, Served.model_validate(halt.change))
        context["seen"] = payloads.sha256(halt.change)
    return render(request, "tools/tool.html", context)


class BacktestForm(Form):
    draft = forms.Field(required=False)
    q = Text()


@page("GET", "POST", needs=Ability.DECIDE)
def backtest_page(request: PageRequest) -> HttpResponse:
    """The POST changes nothing, so it answers with the report and not with a redirect."""
    form, config = BacktestForm.of(request), in_force.current().config
    typed = form["draft"].value()
    text = _as_toml(config.rules) if typed is None else typed
    context = {"draft": text, "runs": BACKTEST_RUNS, "report": None}
    if form.is_valid():
        with form.attempt():
            draft = reader.draft(text, config)
            context["warnings"] = list(rule_lint.warnings(draft))
            ids = finder.every_id(query.parse(form.cleaned_data["q"]), request.actor)
            context["report"] = backtest.backtest(draft, islice(ids, BACKTEST_RUNS))
    return render_form(request, "tools/backtest.html", form.error, **context)


def _as_toml(rules: list[policy.Rule]) -> str:
    keys = (rule.model_dump(exclude_defaults=True).items() for rule in rules)
    tables = ("".join(f"{key} = {payloads.dumps(value)}\n" for key, value in r) for r in keys)
    return "\n".join(f"[[rules]]\n{table}" for table in tables)


def _describe(config: Config, name: str) -> JsonObject:
    tool, rules = config.tools[name], [rule for rule in config.rules if rule.covers(name)]
    return {
        "name": name,
        "tool": tool,
        "always": policy.judge(name, tool.risk, [rule for rule in rules if not rule.when], dict),
        "rules": rules,
        "agents": [key for key, agent in config.agents.items() if agent.allows(name)],
        "review": advice.review(tool),
    }


def _record(name: str, calls: QuerySet[Call]) -> Iterator[tuple[str, int, int, str]]:
    """Yield a label, how many calls it has, in how many runs, and the search for those."""
    # Only the gate gives a call a risk, so that filter leaves out those that spans report.
    gated = f"{query.filter_for('tool', name)} risk:{','.join(Risk)}"
    for label, status in _RECORD.items():
        (which,) = query.parse(text := f"{gated} {status}".strip()).conditions
        found = calls.filter(which.call or Q(), run__mode__in=REAL_MODES)
        counts = found.aggregate(calls=Count("id"), runs=Count("run", distinct=True))
        yield label, counts["calls"], counts["runs"], f"{text} mode:{','.join(REAL_MODES)}"


def _counts(calls: QuerySet[Call]) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    status = Case(When(INFERRED, then=Value(CallStatus.FAILED.value)), default="status")
    real = calls.filter(run__mode__in=REAL_MODES).values_list("tool", status)
    for tool, its_status, number in real.annotate(Count("id")):
        counts[tool].update({its_status: number, "all": number})
    return counts


def _difference(old: Served, new: Served) -> list[tuple[str, str]]:
    """Returns every line of the description and the schema, each with its sign: +, - or space."""
    before, after = (
        f"{served.description}\n{payloads.dumps(served.parameters, indent=2)}".split("\n")
        for served in (old, new)
    )
    return [(line[0], line[1:]) for line in list(unified_diff(before, after, n=10_000))[3:]]
