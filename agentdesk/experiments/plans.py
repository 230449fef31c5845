"""What a model is sent for a case, and what an experiment is likely to cost."""

from collections.abc import Sequence
from dataclasses import dataclass

from agentdesk.config import Config, Model
from agentdesk.experiments.cases import Offered, Spec
from agentdesk.providers import prices
from agentdesk.settings_file.mistakes import require_known
from traces import window
from traces.messages import Conversation, Declaration, Sent, Usage, UserMessage
from traces.refusals import Invalid

MAX_TRIALS, MAX_PROMPT = 10, 200_000
_SHORTEST_REPLY_TOKENS = 30


@dataclass(frozen=True)
class Change:
    """How an experiment departs from the settings and the recordings."""

    system: str | None = None
    model: str = ""
    agent: str = ""
    trials: int = 1

    def require_possible(self, config: Config) -> None:
        if not 1 <= self.trials <= MAX_TRIALS:
            raise Invalid(f"A case takes 1 to {MAX_TRIALS} trials.")
        if len(self.system or "") > MAX_PROMPT:
            raise Invalid(f"A prompt has at most {MAX_PROMPT:,} characters.")
        named = (("model", self.model, [*config.models]), ("agent", self.agent, [*config.agents]))
        for noun, name, valid in named:
            if name:
                require_known(noun, name, valid)


@dataclass(frozen=True)
class Plan:
    agent: str  # This is empty if the settings lack the case's agent.
    model: str
    whole: Conversation
    has_bare_tools: bool  # Nothing declares some of its tools, which have only their names.


@dataclass(frozen=True)
class Estimate:
    """It counts one reply for each trial, as long as the recorded one."""

    cases: int
    requests: int
    tokens: int
    cost: float | None
    with_bare_tools: int


def plan(case: Spec, change: Change, config: Config) -> Plan:
    """An agent in the settings is tried as it is today, and any other as it was recorded."""
    scene = case.scene
    name, is_ours = _agent_of(case, change, config)
    agent = config.agent(name)
    sole = [*config.models] if len(config.models) == 1 else []
    usable = (m for m in (change.model, agent.model, scene.model, *sole) if m in config.models)
    if not (model := next(usable, None)):
        valid = ", ".join(config.models) or "none are defined"
        raise Invalid(
            f"Choose a model, as the settings name none for a case. Valid models: {valid}."
        )
    tools, bare = (config.declarations(name), False) if is_ours else _recorded_tools(case, config)
    system = usual_prompt(case, change, config) if change.system is None else change.system
    whole = Conversation(system, tuple(tools), scene.messages, agent.tool_choice)
    return Plan(name, model, whole, bare)


def usual_prompt(case: Spec, change: Change, config: Config) -> str:
    name, is_ours = _agent_of(case, change, config)
    return config.agent(name).system if is_ours else case.scene.system


def as_sent(whole: Conversation, model: Model) -> Conversation:
    """As in a run, a forced choice holds for a message's first turn, and the window is kept to."""
    is_first = isinstance(whole.messages[-1], UserMessage)
    sent = Sent(
        tool_choice=whole.tool_choice if is_first or whole.tool_choice == "none" else "auto"
    )
    if model.request_tokens:
        sent = window.fitted(whole, sent, model.request_tokens)
    return window.as_sent(whole, sent)


def estimate(cases: Sequence[Spec], change: Change, config: Config) -> Estimate:
    change.require_possible(config)
    tokens, bare, costs = 0, 0, []
    for case in cases:
        planned, recorded = plan(case, change, config), case.recorded
        model = config.models[planned.model]
        written = len(recorded.text) + sum(len(call.arguments) for call in recorded.calls)
        sent = window.size(as_sent(planned.whole, model), Sent())
        reply = _SHORTEST_REPLY_TOKENS + written // 3
        tokens, bare = tokens + sent + reply, bare + planned.has_bare_tools
        costs.append(prices.cost(model, Usage(sent, reply)))
    cost = prices.total(costs * change.trials)
    return Estimate(len(cases), len(cases) * change.trials, tokens * change.trials, cost, bare)


def _agent_of(case: Spec, change: Change, config: Config) -> tuple[str, bool]:
    """The agent's name in the settings, and whether the settings have its prompt and tools.

    An agent without a model runs elsewhere, so only its recordings have them.
    """
    name = change.agent or (case.scene.agent if case.scene.agent in config.agents else "")
    return name, bool(config.agent(name).model or change.agent)


def _recorded_tools(case: Spec, config: Config) -> tuple[list[Declaration], bool]:
    scene = case.scene
    if scene.tools:
        return [tool.declaration for tool in scene.tools], False
    made = [call for turn in (*scene.history, case.recorded) for call in turn.calls]
    names = [call.tool for call in (*made, *scene.known)]
    tools = [
        config.tools[name].declaration(name)
        if name in config.tools
        else Offered(name=name).declaration
        for name in dict.fromkeys(filter(None, [*names, case.expect.tool]))
    ]
    return tools, any(tool.name not in config.tools for tool in tools)
