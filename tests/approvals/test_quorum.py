"""No L3 call ever starts without its quorum on the digest that runs.

The test keeps its own account of who approved what, and holds the tool's ledger against it.
"""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from agentdesk.accounts.actions import change_user, find_user
from agentdesk.runtime import actions, decisions, in_force, loop
from agentdesk.settings_file import reader
from approvals.models import Request
from approvals.policy import Rule
from traces.actors import SHELL
from traces.refusals import Refusal

SETTINGS = """
[models.m]
provider = "scripted"
[[models.m.scenes]]
when = '(?P<n>.+)'
turns = [{ calls = [{ tool = "pay", arguments.amount = "$n" }] }, { say = "Done." }]
[agents.payer]
model = "m"
tools = ["pay"]
[tools.pay]
python = "tools:pay"
"""
LEDGER = Path("ledger")
APPROVERS = ["approver", "admin", "finance-approver"]
people = st.sampled_from([*APPROVERS, *APPROVERS, "operator"])
amounts = st.sampled_from([50, 500])
policies = st.sampled_from(
    [{}, {"approvals": 2}, {"groups": ["finance"]}, {"self_approval": False}, {"deny": "No."}]
)


class Machine(RuleBasedStateMachine):
    def __init__(self, loaded, executions):
        super().__init__()
        self.loaded, self.executions = loaded, executions

    @initialize(policy=policies, amount=amounts)
    def start(self, policy, amount):
        LEDGER.write_text("")
        for name in APPROVERS:
            change_user(find_user(name), active=True, actor=SHELL)
        self.change_rules({})
        self.run = actions.start_run("payer", str(amount), {}, actor=find_user("admin").as_actor())
        loop.advance(self.run.id)
        self.change_rules(policy)
        self.amount, self.yes, self.over, self.digests = amount, {}, False, []

    @property
    def request(self):
        request = Request.objects.get(call__run=self.run)
        self.digests.append(request.digest)
        return request

    @rule(policy=policies)
    def change_rules(self, policy):
        self.policy = policy
        rules = [Rule(name="large", when="args.amount > 100", **policy)] if policy else []
        config = self.loaded.config.model_copy(update={"rules": rules})
        in_force.apply(replace(self.loaded, config=config), actor=SHELL)

    @rule(name=people, edit=st.none() | st.none() | amounts, stale=st.integers(0, 5))
    def approve(self, name, edit, stale):
        request, user = self.request, find_user(name)
        with suppress(Refusal):
            digest = self.digests[0] if stale == 5 else request.digest
            edited = edit and {"amount": edit}
            decisions.decide(
                request, approve=True, digest=digest, arguments=edited, actor=user.as_actor()
            )
            self.amount = edit or self.amount
            self.yes.setdefault((self.request.digest, self.amount), set()).add(name)
        if stale % 2:
            self.work()

    @rule(how=st.sampled_from(["reject", "cancel", "expire", *APPROVERS]), really=st.booleans())
    def disturb(self, how, really):
        request, admin = self.request, find_user("admin").as_actor()
        with suppress(Refusal):
            if how in APPROVERS:
                change_user(find_user(how), active=really, actor=SHELL)
            elif really and how == "reject":
                decisions.decide(request, approve=False, digest=request.digest, actor=admin)
            elif really and how == "cancel":
                actions.cancel_run(self.run, actor=admin)
            elif really:
                Request.objects.filter(pk=request.pk).update(expires_at=request.created_at)
            self.over |= really and how not in APPROVERS

    @rule()
    def work(self):
        request, before = self.request, LEDGER.read_text()
        loop.execute(request.call_id)
        if (after := LEDGER.read_text()) == before:
            return
        assert (before, json.loads(after), self.over) == ("", self.amount, False)
        policy = self.policy if self.amount > 100 else {}
        counting = {
            name
            for name in self.yes[request.digest, self.amount] & set(APPROVERS)
            if find_user(name).is_active
            and ("groups" not in policy or name == "finance-approver")
            and ("self_approval" not in policy or name != "admin")
        }
        assert "deny" not in policy and len(counting) >= policy.get("approvals", 1)
        self.executions.append(policy)


def test_decisions_edits_expiry_rule_changes_and_cancellation_in_any_order(blank_desk):
    desk, executions = blank_desk.replace_settings(SETTINGS), []
    loaded = reader.load(desk.settings_file)
    thorough = settings(max_examples=120, stateful_step_count=14)
    run_state_machine_as_test(lambda: Machine(loaded, executions), settings=thorough)
    assert len(executions) > 15 and any(executions), executions
    assert " 0 exceptions" in desk.command("audit", "reconcile").stdout
