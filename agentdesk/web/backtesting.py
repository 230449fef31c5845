"""The page on which a draft of the settings is tried on past calls."""

from itertools import islice

from django.http import HttpResponse
from django.shortcuts import render

from agentdesk.runtime import backtest, in_force
from agentdesk.settings_file import reader, rule_lint
from agentdesk.web.access import PageRequest, page
from traces import payloads
from traces.actors import Ability
from traces.refusals import Refusal
from traces.search import find, query

RUNS = 2_000


@page("GET", "POST", needs=Ability.DECIDE)
def try_draft(request: PageRequest) -> HttpResponse:
    config = in_force.current().config
    rules = (rule.model_dump(exclude_defaults=True) for rule in config.rules)
    tables = (
        "[[rules]]\n" + "".join(f"{k} = {payloads.dumps(v)}\n" for k, v in r.items()) for r in rules
    )
    context: dict[str, object] = {
        "draft": request.POST.get("draft", "\n".join(tables)),
        "runs": RUNS,
    }
    status = 200
    if request.method == "POST":
        try:
            draft = reader.draft(str(context["draft"]), config)
            context["warnings"] = list(rule_lint.warnings(draft))
            ids = find.every_id(query.parse(request.POST.get("q", "")), request.actor)
            context["report"] = backtest.backtest(draft, islice(ids, RUNS))
        except Refusal as refusal:
            context["error"], status = refusal, refusal.status
    return render(request, "tools/backtest.html", context, status=status)
