"""Who is in a team, what becomes of its runs as people and settings change, and who is told."""

from html import unescape
from importlib import import_module

import pytest
from asgiref.sync import async_to_sync
from django.apps import apps

from agentdesk.accounts.models import User
from agentdesk.experiments import suites
from agentdesk.gateway import tools
from agentdesk.runtime import external
from agentdesk.runtime.models import Notice
from agentdesk.searches import watch
from approvals.policy import Rule
from tests.harness import spans
from tests.harness.manual import Guide
from tests.harness.outside import call
from tests.harness.real_forms import open_form
from tests.teams.conftest import PAYROLL
from traces.actors import Channel
from traces.models import AuditRecord
from traces.spans import TraceContext

GROUPS = 'groups = ["wages", "finance"]'
TEAM = {"member", "finance-approver", "admin", "auditor"}


def theirs(desk, *replies, by="member"):
    return desk.run(*replies, agent="payroll", by=by)


def readers(desk, run):
    return {who for who in desk.tokens if desk.api("GET", run.path, by=who).status_code == 200}


def test_a_run_is_for_members_admins_auditors_and_the_tied_account_that_started_it(desk):
    assert readers(desk, theirs(desk)) == TEAM
    assert readers(desk, theirs(desk, by="wages-bot")) == TEAM | {"wages-bot"}


def test_an_outsider_cannot_start_or_name_the_agent(desk):
    own = desk.run(call("refund", amount=1)).approve()
    desk.api("POST", "/suites", {"name": "open", "q": ""})
    attempts = {
        "/runs": {"input": "Pay."},
        "/calls": {"tool": "lookup"},
        f"{own.path}/replay": {"mode": "dry"},
        "/suites/open/experiments": {},
    }
    for path, body in attempts.items():
        hidden, absent = (
            desk.api("POST", path, body | {"agent": name}, by="approver")
            for name in ("payroll", "payrolx")
        )
        assert hidden.status_code == 422
        assert hidden.text.replace("payroll", "payrolx", 1) == absent.text
    desk.command("halt", "--agent", "payroll")
    for lift in ("", "1"):
        answer = desk.session("approver").submit("/halt/", scope="agent:payroll", lift=lift)
        assert answer.status_code in (404, 422) and "the agent payroll" not in answer.text


def test_a_teams_id_in_a_form_or_a_query_answers_as_a_missing_one(desk):
    run = theirs(desk, call("ticket", cost=900), by="wages-bot")
    (request,) = run.pending()
    approver, own = desk.session("approver"), desk.run()

    def answers(run, call, id):
        yield desk.api("POST", "/calls", {"tool": "lookup", "run": run}, by="approver")
        yield approver.get(f"{own.path}/compare/?with={run}")
        yield desk.api("GET", "/approvals", by="approver", run=run)
        yield desk.api("GET", "/runs", by="approver", q=call)
        yield approver.submit("/runs/export/", format="agentdesk", run=run)
        yield approver.submit("/approvals/confirm/", chosen=f"{id}:{request['digest']}")

    ids = [run.id, request["call"], request["id"]]
    for hidden, absent in zip(answers(*ids), answers(*(f"{id[:-1]}0" for id in ids)), strict=True):
        assert (hidden.status_code, len(hidden.text)) == (absent.status_code, len(absent.text))
        assert "payroll" not in hidden.text
    assert run.pending() == [request]


def test_a_teams_call_tells_an_outsider_nothing_of_how_it_failed(desk):
    def failing(**starter):
        run = desk.run(call("lookup"), "Done.", answers={"lookup": ["Error: No plan."]}, **starter)
        run.until("completed")
        return run

    open_run, closed = failing(), failing(agent="payroll", by="member")
    alike = f"failure:{closed.calls[0]['id']}"
    assert desk.search(alike, by="member") == [closed.id, open_run.id]
    assert desk.search(alike, by="viewer") == []
    assert desk.search(f"-{alike}", by="viewer") == [open_run.id]


def test_the_gateway_takes_a_teams_handle_only_from_the_teams_program(desk):
    bot, outsider = (
        User.objects.get(username=name).as_actor(Channel.MCP) for name in ("wages-bot", "agent")
    )
    made = external.submit_or_join("refund", {"amount": 1}, TraceContext(), actor=bot)

    def cancel(actor):
        given = tools.Caller(actor), tools.CANCEL, {"handle": made.id}, TraceContext()
        return async_to_sync(tools.call_tool)(*given).content[0].text

    assert cancel(outsider) == "There is no call with that handle."
    assert "withdrew it" in cancel(bot)


def test_whoever_leaves_loses_their_runs_and_their_approval(desk):
    run = theirs(desk, call("refund", amount=2000))
    (request,) = run.pending()
    assert "admin, finance-approver" in desk.page(f"/approvals/{request['id']}/", "member")
    assert desk.decide(request, by="approver").status_code == 404
    desk.decide(request, by="member")
    desk.sql("""UPDATE accounts_user SET groups = '[]' WHERE username = 'member'""")

    assert desk.decide(request, by="admin").json()["status"] == "pending"
    assert "member" not in readers(desk, run)
    assert desk.decide(request, by="finance-approver").json()["status"] == "approved"


def test_a_grant_stops_when_its_giver_cannot_see_the_runs(desk):
    (request,) = desk.run(call("ticket", cost=900)).pending()
    form = {"decision": "grant", "digest": request["digest"], "uses": 5, "minutes": 9}
    desk.session("approver").submit(f"/approvals/{request['id']}/decide/", **form)
    desk.run(call("ticket", cost=900)).until("completed")
    desk.apply("max_steps = 8", f"max_steps = 8\n{GROUPS}")
    desk.run(call("ticket", cost=900), by="member").until("waiting")


def test_groups_cover_old_runs_and_their_replays_under_other_names(blank_desk):
    desk = blank_desk.edit_settings(GROUPS, "# open").start()
    run = theirs(desk)
    run.until()
    replay = run.replay("recorded", agent="other")
    again = replay.replay("recorded", agent="support")
    assert "viewer" in readers(desk, again)
    desk.apply("# open", GROUPS)
    assert [readers(desk, each) for each in (run, replay, again)] == [TEAM] * 3


def test_a_replay_as_the_teams_agent_does_not_show_on_its_open_origin(desk):
    run = desk.run()
    run.until()
    replay = run.replay("recorded", by="member", agent="payroll")
    assert replay.id in desk.page(f"{run.path}/", "member")
    assert replay.id not in desk.page(f"{run.path}/", "viewer")


def test_a_removed_agents_runs_open_only_on_purpose(desk):
    run = theirs(desk)
    run.until()
    desk.apply(PAYROLL, "# gone")
    assert readers(desk, run) == TEAM

    refused = desk.edit_settings("# gone", "[agents.payroll]").command("apply")
    assert refused.returncode and "write groups = []" in refused.stderr
    assert readers(desk, run) == TEAM
    desk.apply("[agents.payroll]", "[agents.payroll]\ngroups = []")
    assert "viewer" in readers(desk, run)


@pytest.mark.parametrize(
    ("by", "inner"), [("operator", {"gen_ai__agent__name": "payroll"}), ("wages-bot", {})]
)
def test_a_trace_is_the_teams_from_its_arrival_until_after_its_erasure(desk, by, inner):
    sent = [spans.span(1, gen_ai__agent__name="router"), spans.span(2, 1, **inner)]
    body = {"resourceSpans": [{"scopeSpans": [{"spans": sent}]}]}
    desk.api("POST", "/v1/traces", body, headers={"Content-Type": "application/json"}, by=by)
    assert desk.search("", by="viewer") == []
    run = spans.read(desk, spans.TRACE, by)
    assert readers(desk, run) == TEAM | {by}
    assert desk.command("erase", run.id).returncode == 0
    assert "viewer" not in readers(desk, run)
    assert desk.sql("SELECT agent FROM traces_mention") == [("payroll",)]


def test_a_teams_suite_takes_nothing_from_an_outsider_and_stays_hidden_in_a_file(desk):
    theirs(desk, call("refund", amount=1)).approve(by="admin")
    desk.api("POST", "/suites", {"name": "wages", "q": ""}, by="member")
    file = {"file": ("s.json", desk.session("member").submit("/suites/wages/export/").text)}
    assert desk.session("approver").submit("/cases/from-file/", files=file).status_code == 409

    desk.session("member").submit("/cases/from-file/", files=file, name="copy")
    assert "Only those who can see payroll" in desk.page("/suites/copy/", "member")
    assert desk.session("approver").get("/suites/copy/").status_code == 404


def test_an_outsider_learns_nothing_of_a_teams_suite_but_its_name_and_that_is_recorded(
    desk, monkeypatch
):
    theirs(desk, call("refund", amount=1)).approve(by="admin")
    desk.api("POST", "/suites", {"name": "wages", "q": ""}, by="member")
    desk.run(call("refund", amount=2)).approve()
    desk.api("POST", "/suites", {"name": "open", "q": ""}, by="approver")
    file = {"file": ("s.json", desk.session("approver").submit("/suites/open/export/").text)}
    monkeypatch.setattr(suites, "MAX_CASES", 1)  # Together, the two suites have more.
    answer = desk.session("approver").submit("/cases/from-file/", files=file, name="wages")
    assert answer.status_code == 409
    (record,) = AuditRecord.objects.filter(action="access.refused")
    assert (record.actor, record.fields["what"]) == ("approver", "the suite wages")


def test_each_agent_keeps_its_runs_for_its_own_time_even_once_it_is_removed(blank_desk):
    desk = blank_desk.declare("erase_after_days = 30\n[audit]\nerase_after_days = 10")
    desk.edit_settings("[agents.other]", "[agents.other]\nerase_after_days = 1").start()
    runs = [desk.run(agent=name, by="member") for name in ("other", "support", "payroll")]
    desk.work().apply("[agents.payroll]", "[agents.renamed]")
    for number, days in enumerate((2, 9, 20), 1):
        desk.pass_time(days=days).upkeep()
        erased = desk.sql("SELECT id FROM traces_run WHERE erased_at IS NOT NULL")
        assert {row[0] for row in erased} == {run.id for run in runs[:number]}


def test_an_agents_period_covers_its_content_under_other_names(blank_desk):
    desk = blank_desk.declare("erase_after_days = 1\n[audit]\nerase_after_days = 10").start()
    run = theirs(desk)
    run.until()
    replay = run.replay("recorded", by="member", agent="other")
    traced = spans.post(desk, spans.span(1, gen_ai__agent__name="Pay Assistant"), by="wages-bot")
    unrelated = spans.post(desk, spans.span(1, trace="c" * 32), by="operator")
    for days, due in ((2, [run, replay, traced]), (9, [run, replay, traced, unrelated])):
        desk.pass_time(days=days).upkeep()
        erased = desk.sql("SELECT id FROM traces_run WHERE erased_at IS NOT NULL")
        assert {row[0] for row in erased} == {each.id for each in due}


def test_an_outsider_is_shown_rules_that_judge_alike_without_the_agents_name(blank_desk):
    conditions = {
        "theirs": "'payroll' == agent && args.amount > 1",
        "both": "agent in ['payroll', 'support'] && args.amount == 7",
        "by-context": "has(context.agent) && context.agent == 'payroll'",
    }
    for name, when in conditions.items():
        rule = f'name = "{name}"\ntools = ["refund"]\nwhen = "{when}"\ndeny = "No."'
        blank_desk.declare(f"[[rules]]\n{rule}")
    desk = blank_desk.start()
    desk.run(call("refund", amount=7)).until("completed")
    inside, outside = (unescape(desk.page("/backtest/", who)) for who in ("member", "approver"))
    assert all(when in inside for when in conditions.values())
    assert "theirs" not in outside and "agent in ['…', 'support']" in outside
    assert conditions["by-context"] in outside
    assert "No call would be" in open_form(desk.session("approver"), "/backtest/").send().text


def test_a_card_names_no_other_teams_agent_than_its_own(blank_desk):
    when = "agent in ['payroll', 'support'] || agent.matches('^(payroll|other)$')"
    rule = f'[[rules]]\nname = "x"\ntools = ["refund"]\nwhen = "{when}"\napprovals = 1'
    desk = blank_desk.declare(rule).start()
    runs = theirs(desk, call("refund", amount=1)), desk.run(call("refund", amount=1))
    assert [run.pending()[0]["why"][-1].removeprefix("Rule x applies: ") for run in runs] == [
        when,
        when.replace("payroll", "…"),
    ]


@pytest.mark.parametrize(
    ("when", "shown"),
    [
        ('agent!="pay" && args.to == "pay"', 'agent!="…" && args.to == "pay"'),
        ("!(agent in ['pay', 'pay-help'])", "!(agent in ['…', 'pay-help'])"),
        ("!agent.endsWith('pay')", "!agent.endsWith('…')"),
        ("agent.startsWith('pay')", "agent.startsWith('pay')"),
        ("agent in ['pay', 'an import']", "agent in ['…', 'an import']"),
        ("agent.endsWith('pay') && args.amount > 1", None),
    ],
)
def test_a_name_is_blanked_only_where_that_changes_nothing_for_other_agents(when, shown):
    rule = Rule(name="x", when=when).without(["pay"], ["pay-help"])
    assert (rule and rule.when) == shown


def test_check_warns_of_a_condition_in_which_the_name_cannot_be_hidden(blank_desk):
    tests = {"plain": "agent != 'payroll'", "odd": "['payroll'].all(a, a != agent)"}
    for name, when in tests.items():
        blank_desk.declare(f'[[rules]]\nname = "{name}"\nwhen = "{when}"\napprovals = 1')
    said = blank_desk.command("check").stdout
    assert "rules.odd.when: people outside the team can read the name payroll" in said
    assert "rules.plain" not in said


def test_the_upgrade_finds_whose_content_old_replays_imports_and_suites_have(desk):
    run = theirs(desk, call("refund", amount=1)).approve(by="admin")
    run.until("completed")
    replay = run.replay("recorded", by="member", agent="other")
    again = replay.replay("recorded", by="member", agent="support")
    traced = spans.post(desk, spans.span(1, gen_ai__agent__name="router"), by="wages-bot")
    names = enumerate(("router", "payroll"), 1)
    sent = [spans.chat(n, "Pay.", "Done.", trace="c" * 32, agent__name=name) for n, name in names]
    inner = spans.post(desk, *sent, by="member")
    inner_again = inner.replay("recorded", by="member")
    desk.api("POST", "/suites", {"name": "wages", "q": "agent:payroll"})
    desk.sql("DELETE FROM traces_mention")
    desk.sql("UPDATE experiments_suite SET agents = '[]'")
    paths = [f"{again.path}/", f"{traced.path}/", "/suites/wages/"]
    paths += [f"{inner.path}/", f"{inner_again.path}/"]
    assert [desk.session("viewer").get(path).status_code for path in paths] == [200] * 5

    for name in (
        "traces.migrations.0018_find_mentions",
        "traces.migrations.0019_mentions_in_spans",
        "agentdesk.experiments.migrations.0002_teams",
    ):
        import_module(name).fill(apps, None)
    for who, status in (("viewer", 404), ("member", 200)):
        assert [desk.session(who).get(path).status_code for path in paths] == [status] * 5


def test_only_a_channel_that_names_the_team_hears_of_it(blank_desk):
    filters = {"all": "", "star": 'agents = ["*"]', "named": 'agents = ["payroll"]'}
    filters |= {"group": 'groups = ["wages"]'}
    for name, line in filters.items():
        hook = f'webhook = "{blank_desk.outside.url}/hook"\nsecret_env = "TOOL_CREDENTIAL"'
        blank_desk.declare(f"[notify.{name}]\n{hook}\n{line}")
    desk = blank_desk.start()
    assert "notify.star.agents: a pattern matches payroll" in desk.command("check").stdout
    for name, q in {"Any": "", "Ours": "agent:payroll"}.items():
        desk.session("member").submit("/searches/new/", name=name, q=q, is_shared="yes", limit=0)
    theirs(desk, call("refund", amount=1)).pending()
    watch.look_at_all()
    told = set(Notice.objects.values_list("channel", "topic"))
    assert {channel for channel, _ in told} == {"named", "group"}
    assert ("group", "search.over_limit") in told

    Notice.objects.all().delete()
    desk.run().until()
    desk.session("member").submit("/searches/new/", name="With payroll", is_shared="yes", limit=1)
    desk.pass_time(61)
    watch.look_at_all()
    assert "With payroll" in desk.page("/settings/notifications/", "member")
    assert "payroll" not in desk.page("/settings/notifications/", "approver")
    assert Notice.objects.get(channel="all", topic="search.over_limit").facts["runs"] == 1


@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        ('groups = ["legal"]', "rules.x.groups: legal cannot see the runs of the agent payroll"),
        ('groups = ["legal"]\nwhen = "args.amount > 5"', "rules.x.groups"),
        ('groups = ["wages"]\nescalate_to = ["legal"]', "rules.x.escalate_to: legal cannot see"),
        ('groups = ["legal", "wages"]', ""),
        ('groups = ["legal"]\nwhen = "args.amount > 5 && agent != \'payroll\'"', ""),
        ("approvals = 2", ""),
    ],
)
def test_check_refuses_a_rule_whose_approvers_could_not_see_the_run(blank_desk, rule, fault):
    checked = blank_desk.declare(f'[[rules]]\nname = "x"\ntools = ["refund"]\n{rule}').command(
        "check"
    )
    assert bool(checked.returncode) == bool(fault) and fault in checked.stderr


def test_a_draft_rule_cannot_count_a_teams_calls_for_an_outsider(desk):
    theirs(desk, call("refund", amount=900)).approve(by="admin").until("completed")
    desk.run(call("refund", amount=1)).pending()
    when = "recent('refund', '24h').exists(c, c.args.amount == 900)"
    draft = f'[[rules]]\nname = "probe"\nwhen = "{when}"\ndeny = "It was 900."'
    told = {
        who: desk.session(who).submit("/backtest/", draft=draft).text.count("It was 900.")
        for who in ("approver", "member")
    }
    assert told == {"approver": 1, "member": 2}  # The first is in the form's own field.


def test_the_guide(blank_desk):
    blank_desk.settings_file.unlink()
    (blank_desk.home / "tools.py").unlink()
    assert blank_desk.command("init").returncode == 0
    Guide(blank_desk.start(), "teams.md").follow()
