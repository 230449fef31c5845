"""The pages under Tools: each tool's declaration and record, and the back-test of rules."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from difflib import unified_diff
from itertools import islice

from django import forms
from django.db.models import Case, Count, Q, QuerySet, Value, When
from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.config import Config
from agentdesk.providers.hosted import FORMATS
from agentdesk.runtime import backtest, in_force, shown_rules
from agentdesk.served import Served
from agentdesk.settings_file import advice, reader, rule_lint, writer
from agentdesk.web.forms import Form, Text
from agentdesk.web.pages import PageRequest, page, render_form
from approvals import halts, policy, suggestions
from approvals.models import Halt
from traces import masking, payloads
from traces.actors import Ability
from traces.analysis import statistics
from traces.formats import portable
from traces.messages import Declaration
from traces.models import Call
from traces.models.call import INFERRED
from traces.paging import Page
from traces.payloads import JsonObject
from traces.refusals import NotFound
from traces.search import finder, query
from traces.vocabulary import REAL_MODES, CallStatus, Risk

BACKTEST_RUNS = 2_000
_PAGE_SIZE = 100
_CHANGES_AT_ONCE = 50
_RECORD = {
    "All calls": "",
    "Invalid arguments": "call:invalid",
    "Failed": "call:failed",
    "Rejected": "call:rejected",
    "Denied by a rule": "call:denied",
}


@page("GET", "POST", needs=Ability.READ_ALL)
def tool_list(request: PageRequest) -> HttpResponse:
    if request.method == "POST":
        shown = (each.rpartition(" ") for each in request.POST.getlist("shown"))
        in_force.accept_changes({name: seen for name, _, seen in shown}, actor=request.actor)
        return redirect("tools")
    config, text = shown_rules.settings_for(request.actor), request.GET.get("q", "")

    def matches(*about: str) -> bool:
        return all(word in " ".join(about).casefold() for word in text.casefold().split())

    names = [n for n, tool in config.tools.items() if matches(n, tool.description, tool.endpoint)]
    counts = _counts(Call.objects.visible_to(request.actor).own())
    cursor = request.GET.get("cursor")
    start = names.index(cursor) if cursor in names else 0
    tools = [_describe(config, n) | {"record": counts[n]} for n in names[start:][:_PAGE_SIZE]]
    holds = halts.changes()
    held = [name for name in names if name in holds]
    context = {
        "q": text,
        "total": len(names),
        "page": Page(tools, next(iter(names[start + _PAGE_SIZE :]), None)),
        "left_out": {name: why for name, why in config.left_out.items() if matches(name, why)},
        "change_count": len(held),
        "changes": [_change(config, holds[name]) for name in held[:_CHANGES_AT_ONCE]],
    }
    return render(request, "tools/found.html" if request.htmx else "tools/list.html", context)


class AcceptChangeForm(Form):
    seen = Text()


@page("GET", "POST", needs=Ability.READ_ALL)
def tool_page(request: PageRequest, name: str) -> HttpResponse:
    if (form := AcceptChangeForm.of(request)).is_valid():
        in_force.accept_changes({name: form.cleaned_data["seen"]}, actor=request.actor)
        remains = name in in_force.current().config.tools
        return redirect("tool", name) if remains else redirect("tools")
    config = shown_rules.settings_for(request.actor)
    if name not in config.tools:
        raise NotFound("The settings in force have no such tool.")
    tool, calls = config.tools[name], Call.objects.visible_to(request.actor).own().filter(tool=name)
    own = tool.declaration(name)
    # What a provider is told to call this tool depends on the others' names alone.
    tools = [own if key == name else Declaration(key, "", {}) for key in config.tools]
    declarations = {
        provider: format.declare(portable.Names(tools, provider).declaration(own))
        for provider, format in FORMATS.items()
    }
    context = _describe(config, name) | {
        "record": list(_record(name, calls)),
        "latency": statistics.latency(calls.filter(run__mode__in=REAL_MODES)),
        "declarations": declarations,
        "change": _change(config, halt) if (halt := halts.changes().get(name)) else None,
        "suggestions": [
            (each, writer.rules([each.rule]), writer.rules([*config.rules, each.rule]))
            for each in suggestions.for_tool(name, tool.risk, config.rules, request.actor)
        ],
    }
    return render(request, "tools/tool.html", context)


class BacktestForm(Form):
    draft = forms.Field(required=False)
    q = Text()


@page("GET", "POST", needs=Ability.DECIDE)
def backtest_page(request: PageRequest) -> HttpResponse:
    """The POST changes nothing, so it answers with the report and not with a redirect."""
    form, config = BacktestForm.of(request), shown_rules.settings_for(request.actor)
    typed = form["draft"].value()
    text = writer.rules(config.rules) if typed is None else typed
    context = {"draft": text, "runs": BACKTEST_RUNS, "report": None, "sees_masks": False}
    if form.is_valid():
        with form.attempt():
            draft = reader.draft(text, config)
            context["warnings"] = list(rule_lint.warnings(draft))
            ids = finder.every_id(query.parse(form.cleaned_data["q"]), request.actor)
            is_admin = request.actor.can(Ability.MANAGE)
            test = backtest.on_true_values if is_admin else backtest.backtest
            context["sees_masks"] = not is_admin and masking.current() is not None
            context["report"] = test(draft, islice(ids, BACKTEST_RUNS), request.actor)
    return render_form(request, "tools/backtest.html", form.error, **context)


def _describe(config: Config, name: str) -> JsonObject:
    tool, rules = config.tools[name], [rule for rule in config.rules if rule.covers(name)]
    return {
        "name": name,
        "tool": tool,
        "always": policy.without_conditions(name, tool.risk, rules),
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


def _change(config: Config, halt: Halt) -> JsonObject:
    """Each line that differs has the sign + or -, and the few lines beside those have a space."""
    old, new = config.tools[halt.tool].served, Served.model_validate(halt.change)
    lines = list(unified_diff(_lines(old) if old else [], _lines(new)))[3:]
    signed = [(" ", "…") if line[0] == "@" else (line[0], line[1:]) for line in lines]
    return {"name": halt.tool, "lines": signed, "seen": payloads.sha256(halt.change)}


def _lines(served: Served) -> list[str]:
    parts = [served.description, payloads.dumps(served.parameters, indent=2)]
    if served.route:
        route = served.route.model_dump(exclude_defaults=True, exclude={"method", "path"})
        parts = [f"{served.route.method} {served.url}", *parts, payloads.dumps(route, indent=2)]
    return "\n".join(parts).split("\n")
