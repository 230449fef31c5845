"""The tool catalogue: what each tool is declared to be, and how it has really done."""

from collections import Counter, defaultdict
from difflib import unified_diff

from django.db.models import Count, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.config import Config, Served
from agentdesk.providers.hosted import FORMATS
from agentdesk.runtime import in_force
from agentdesk.settings_file import advice
from agentdesk.web.access import PageRequest, page
from approvals import policy
from approvals.models import Halt
from traces import payloads
from traces.actors import Ability
from traces.analysis import statistics
from traces.formats import portable
from traces.models import Call
from traces.payloads import JsonObject
from traces.refusals import NotFound
from traces.vocabulary import REAL_MODES


@page("GET", needs=Ability.READ_ALL)
def tool_list(request: PageRequest) -> HttpResponse:
    config = in_force.current().config
    counts = _counts(Call.objects.all())
    tools = [_describe(config, name) | {"record": counts[name]} for name in config.tools]
    return render(request, "tools/list.html", {"tools": tools})


@page("GET", "POST", needs=Ability.READ_ALL)
def tool_page(request: PageRequest, name: str) -> HttpResponse:
    if request.method == "POST":
        in_force.accept_change(name, request.POST.get("seen", ""), actor=request.actor)
        return (
            redirect("tool", name) if name in in_force.current().config.tools else redirect("tools")
        )
    config = in_force.current().config
    if name not in config.tools:
        raise NotFound("The settings in force have no such tool.")
    tool, calls = config.tools[name], Call.objects.filter(tool=name)
    sent = portable.Names(each.declaration(key) for key, each in config.tools.items())
    declared = sent.declaration(tool.declaration(name))
    context = _describe(config, name) | {
        "record": _counts(calls)[name],
        "latency": statistics.latency(calls.filter(run__mode__in=REAL_MODES)),
        "declarations": {
            provider: format.declare(declared) for provider, format in FORMATS.items()
        },
    }
    if tool.served and (halt := Halt.objects.filter(tool=name, change__isnull=False).first()):
        context["change"] = _difference(tool.served, Served.model_validate(halt.change))
        context["seen"] = payloads.sha256(halt.change)
    return render(request, "tools/tool.html", context)


def _describe(config: Config, name: str) -> JsonObject:
    tool, rules = config.tools[name], [rule for rule in config.rules if rule.covers(name)]
    review = advice.review(tool)
    return {
        "name": name,
        "tool": tool,
        "always": policy.judge(name, tool.risk, [rule for rule in rules if not rule.when], dict),
        "rules": rules,
        "agents": [key for key, agent in config.agents.items() if agent.allows(name)],
        "review": review,
        "covered": sum(not point.advice for point in review),
    }


def _counts(calls: QuerySet[Call]) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    real = calls.filter(run__mode__in=REAL_MODES).values_list("tool", "status")
    for tool, status, number in real.annotate(Count("id")):
        counts[tool].update({status: number, "all": number})
    return counts


def _difference(old: Served, new: Served) -> list[tuple[str, str]]:
    """Each line with its sign."""

    def lines(served: Served) -> list[str]:
        return [
            *served.description.split("\n"),
            *payloads.dumps(served.parameters, indent=2).split("\n"),
        ]

    return [
        (line[0], line[1:]) for line in list(unified_diff(lines(old), lines(new), n=10_000))[3:]
    ]
