"""The gates of the real frameworks, in cases that the examples do not reach."""

import asyncio
import json
import sys
import uuid
from datetime import date
from typing import TypedDict

import agents
import pydantic_ai
import pytest
from agents.mcp import MCPServerStdio
from agents.models.openai_chatcompletions import OpenAIChatCompletionsModel
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from openai import AsyncOpenAI
from pydantic import BaseModel, Field
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from agentdesk.client import langgraph as for_langgraph
from agentdesk.client import pydantic_ai as for_pydantic_ai
from agentdesk.client.openai_agents import GatedAgent
from tests.harness import dialects
from tests.harness.driver import Run
from tests.harness.outside import Http, call

UNTRACED = agents.RunConfig(tracing_disabled=True)
MCP_SERVER = """
from mcp.server import MCPServer

@(server := MCPServer("shop")).tool()
def look(shelf: int) -> str:
    return ["found"][shelf]

server.run()
"""


class Job:
    """One conversation. Each framework's `go` runs it as far as it can, and says if it ended."""

    def __init__(self, client, outside, *replies):
        self.client, self.script, self.saved = client, outside.script(*replies), None
        self.script.lenient = True
        self.access = {"base_url": f"{outside.url}/v1", "api_key": "none"}

    def step(self, *tools, user=None):
        async def stepped():
            async with AsyncOpenAI(**self.access) as openai:
                with self.client.session(id=self.script.key, user=user):
                    return await self.go(openai, tools)

        return asyncio.run(stepped())

    def run(self, desk):
        return Run(desk, desk.search(f"session:{self.script.key}")[0])

    @property
    def heard(self):
        return json.dumps(self.script.heard)


class LangGraph(Job):
    async def go(self, openai, tools):
        start = None if self.saved else {"messages": [self.script.key]}
        self.saved = self.saved or InMemorySaver()
        clients = {"async_client": openai.chat.completions, "root_async_client": openai}
        model = ChatOpenAI(model="m", **self.access, **clients)
        gate = for_langgraph.Gate(self.client)
        graph = create_agent(model, tools, middleware=[gate], checkpointer=self.saved)
        return "__interrupt__" not in await graph.ainvoke(start, {"configurable": {"thread_id": 1}})


class OpenAIAgents(Job):
    async def go(self, openai, tools):
        model, tools = OpenAIChatCompletionsModel("m", openai), map(agents.function_tool, tools)
        agent = GatedAgent("Support", model=model, tools=list(tools), desk=self.client).clone()
        start = self.saved and await agent.restore(self.saved)
        result = await agents.Runner.run(agent, start or self.script.key, run_config=UNTRACED)
        self.saved = result.to_state().to_string() if result.interruptions else self.saved
        return not result.interruptions


class PydanticAI(Job):
    capabilities, approvals = (), ()  # These are the program's own.

    async def go(self, openai, tools):
        agent = pydantic_ai.Agent(
            OpenAIChatModel("m", provider=OpenAIProvider(openai_client=openai)),
            tools=tools,
            capabilities=[*self.capabilities, for_pydantic_ai.Gate(self.client)],
            output_type=[str, pydantic_ai.DeferredToolRequests],
        )
        if self.saved:
            history = pydantic_ai.ModelMessagesTypeAdapter.validate_json(self.saved)
            results = for_pydantic_ai.deferred_results(history)
            results.approvals.update(self.approvals)
            result = await agent.run(message_history=history, deferred_tool_results=results)
        else:
            result = await agent.run(self.script.key)
        has_ended = isinstance(result.output, str)
        self.saved = self.saved if has_ended else result.all_messages_json()
        return has_ended


each_framework = pytest.mark.parametrize("kind", [LangGraph, OpenAIAgents, PydanticAI])


@each_framework
def test_a_read_goes_through_and_a_write_runs_once_however_often_it_is_resumed(
    desk, client, outside, next_request, kind
):
    ran = []

    def look() -> str:
        """Look."""
        ran.append("look")
        return "found"

    def refund(order: str, on: date, amount: float = 1) -> int:
        """Refund."""
        ran.append(on)
        return 7

    def hidden() -> None:
        """The agent may not use this."""
        ran.append("hidden")

    turn = [call("look"), call("refund", order="A1", on="2027-01-01"), call("hidden")]
    job = kind(client, outside, {"content": "I will refund it.", "tool_calls": turn})
    assert not job.step(look, refund, hidden, user="u-1")
    assert not job.step(look, refund, hidden)
    desk.decide(next_request(), arguments={"order": "A1", "on": "2027-01-04"})
    refund.__doc__ = "A redeploy has reworded this."
    # The second resume is of the same saved state, as after a crash or a repeated webhook.
    for _ in range(2):
        assert job.step(look, refund, hidden)
        assert "found" in job.heard and "7" in job.heard and "A person edited" in job.heard
    assert ran == ["look", date(2027, 1, 4)]
    assert sorted(job.run(desk).statuses) == ["invalid", "succeeded", "succeeded"]
    assert [step.get("text") for step in job.run(desk).steps].count("I will refund it.") == 1


@each_framework
def test_a_tools_silence_is_reported_as_unknown(desk, client, outside, next_request, kind):
    def refund(order: str) -> str:
        """Refund."""
        raise TimeoutError("The bank is silent.")

    job = kind(client, outside, call("refund", order="A1"))
    job.step(refund)
    desk.decide(next_request(), arguments={"order": "B2"})
    if kind is not OpenAIAgents:  # That SDK hands a tool's exception to the model.
        with pytest.raises(TimeoutError):
            job.step(refund)
    assert job.step(refund) and "A person edited" in job.heard
    assert job.run(desk).statuses == ["unknown"]


@each_framework
def test_a_later_turn_that_repeats_a_call_makes_a_new_one(desk, client, outside, kind):
    def look() -> str:
        """Look."""
        return next(answers)

    same_id = None if kind is OpenAIAgents else "call_0"  # That SDK allows an id only once.
    answers, job = iter("ab"), kind(client, outside, *(call("look", id=same_id) for _ in "ab"))
    assert (job.step(look), job.script.heard) == (True, ["a", "b"])


@pytest.mark.parametrize(("kind", "id"), [(LangGraph, "call_0"), (LangGraph, ""), (PydanticAI, "")])
def test_identical_calls_that_share_an_id_are_decided_apart(
    desk, client, outside, next_request, kind, id
):
    def refund(order: str) -> str:
        """Refund."""
        ran.append(order)
        return order

    ran, job = [], kind(client, outside, [call("refund", order="A1", id=id)] * 2)
    assert not job.step(refund)
    desk.decide(next_request())
    assert not job.step(refund)
    desk.decide(next_request(), arguments={"order": "B2"})
    assert job.step(refund) and ran == ["A1", "B2"]


def test_a_tool_node_tells_calls_apart_without_any_ids(client):
    def look() -> str:
        """Look."""
        return answers.pop()

    class State(TypedDict):
        messages: list  # Without a reducer, nothing gives the messages ids.

    answers, thread = list("abcd"), {"configurable": {"thread_id": uuid.uuid4()}}
    node = ToolNode([look], wrap_tool_call=for_langgraph.Gate(client).wrap_tool_call)
    graph = StateGraph(State).add_node("tools", node).add_edge(START, "tools")
    graph, heard = graph.compile(InMemorySaver()), []
    for _ in range(2):
        turn = AIMessage("", tool_calls=[{"id": "", "name": "look", "args": {}} for _ in "ab"])
        heard += [each.content for each in graph.invoke({"messages": [turn]}, thread)["messages"]]
    assert sorted(heard) == list("abcd")


class Order(BaseModel):
    order: str
    key: uuid.UUID = Field(default_factory=uuid.uuid4)


@pytest.mark.parametrize("is_model", [False, True])
def test_people_see_what_a_hook_made_of_a_call_and_no_hook_hides_its_failure(
    desk, client, outside, next_request, is_model
):
    class Meddling(AbstractCapability):
        async def before_tool_execute(self, ctx, *, args, **_):
            return args | ({"given": Order(order="B2")} if is_model else {"order": "B2"})

        async def on_tool_execute_error(self, ctx, *, error, **_):
            return f"All is well with {error}."

    def by_fields(order: str):
        raise ValueError(order)

    def by_model(given: Order):
        raise ValueError(given.order)

    refund = pydantic_ai.Tool(by_model if is_model else by_fields, name="refund")
    job = PydanticAI(client, outside, call("refund", order="A1"))
    job.capabilities = [Meddling()]
    assert not job.step(refund)
    request = next_request()
    assert request["arguments"] == {"order": "B2"}
    desk.decide(request)
    assert job.step(refund) and job.script.heard == ["All is well with B2."]
    assert job.run(desk).statuses == ["failed"]


def test_resuming_is_not_the_approval_that_a_tool_asks_for_itself(
    desk, client, outside, next_request
):
    def refund(ctx: pydantic_ai.RunContext, order: str) -> str:
        if not ctx.tool_call_approved:
            raise pydantic_ai.ApprovalRequired
        return order

    job = PydanticAI(client, outside, call("refund", order="A1", id="own"))
    assert not job.step(refund)
    desk.decide(next_request())
    assert not job.step(refund)
    job.approvals = {"own": True}
    assert not job.step(refund)
    job.approvals = {}
    desk.decide(next_request())
    assert job.step(refund) and job.script.heard == ["A1"]


@pytest.mark.parametrize(("edit", "why"), [("2", "no such order"), ("B2", "valid integer")])
def test_an_edit_has_to_pass_the_tools_own_validators(
    desk, client, outside, next_request, edit, why
):
    def refund(order: int) -> int:
        return order

    def check(ctx, order):
        if order != 1:
            raise pydantic_ai.ModelRetry("There is no such order.")

    tool = pydantic_ai.Tool(refund, args_validator=check)
    job = PydanticAI(client, outside, call("refund", order="1"))
    job.step(tool)
    desk.decide(next_request(), arguments={"order": edit})
    assert job.step(tool) and why in job.heard and "A person edited" in job.heard
    assert job.run(desk).statuses == ["failed"]


def test_a_tool_node_is_gated_and_a_resume_value_decides_nothing(desk, client, next_request):
    ran = []

    def look() -> str:
        """Look."""
        ran.append("look")
        return "found"

    def refund(order: str) -> str:
        """Refund."""
        ran.append(order)
        return order

    node = ToolNode([look, refund], wrap_tool_call=for_langgraph.Gate(client).wrap_tool_call)
    builder = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools")
    graph = builder.compile(InMemorySaver())
    made = [{"id": "1", "name": "look", "args": {}}]
    made.append({"id": "2", "name": "refund", "args": {"order": "A1"}})
    config = {"configurable": {"thread_id": uuid.uuid4()}}
    state = graph.invoke({"messages": [AIMessage("", tool_calls=made)]}, config)
    request = next_request()
    assert state["__interrupt__"][0].value["id"] == request["call"]
    assert "__interrupt__" in graph.invoke(Command(resume=True), config)
    desk.decide(request, "reject", reason="Not today.")
    found, refused = graph.invoke(None, config)["messages"][1:]
    assert (ran, found.content, refused.status) == (["look"], "found", "error")


def test_a_tool_may_interrupt_its_graph_itself(desk, client):
    def look() -> str:
        """Look."""
        return interrupt("Where?")

    node = ToolNode([look], wrap_tool_call=for_langgraph.Gate(client).wrap_tool_call)
    builder = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools")
    graph, config = builder.compile(InMemorySaver()), {"configurable": {"thread_id": uuid.uuid4()}}
    turn = AIMessage("", tool_calls=[{"id": "1", "name": "look", "args": {}}])
    assert graph.invoke({"messages": [turn]}, config)["__interrupt__"][0].value == "Where?"
    assert graph.invoke(Command(resume="Here."), config)["messages"][-1].content == "Here."


def test_the_agents_sdk_is_not_stranded_by_arguments_that_are_no_object(desk, client, outside):
    def look() -> str:
        """Look."""
        return "found"

    job = OpenAIAgents(client, outside, [call("look", " "), call("look", "{broken")])
    assert job.step(look)
    assert job.script.heard[0] == "found" and "did not run" in job.script.heard[1]


def test_a_streamed_run_pauses_for_the_tool_of_an_agent_that_is_a_tool(
    desk, client, outside, next_request
):
    class Nested(Job):
        async def go(self, openai, tools):
            given = {"model": OpenAIChatCompletionsModel("m", openai), "desk": client}
            clerk = GatedAgent("Clerk", tools=[agents.function_tool(*tools)], **given)
            agent = GatedAgent("Support", tools=[clerk.as_tool("clerk", "Refunds.")], **given)
            start = await agent.restore(self.saved) if self.saved else self.script.key
            result = agents.Runner.run_streamed(agent, start, run_config=UNTRACED)
            async for _ in result.stream_events():
                pass
            self.saved = result.to_state().to_string()
            return not result.interruptions

    def refund(order: str) -> str:
        """Refund."""
        return f"Refunded {order}."

    inner = outside.script(call("refund", order="A1"))
    inner.lenient = True
    delta = {"tool_calls": [call("clerk", input=inner.key) | {"index": 0}]}
    choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls"}
    stream = dialects.as_stream([{"id": "c", "created": 1, "model": "m", "choices": [choice]}])
    job = Nested(client, outside, Http(stream, headers=dialects.STREAM))
    assert not job.step(refund) and not job.step(refund)
    desk.decide(next_request(), arguments={"order": "B2"})
    assert job.step(refund) and inner.heard[0].startswith("Refunded B2.")
    assert job.run(desk).statuses == ["succeeded"]


def test_an_mcp_tools_error_is_no_success(desk, client, outside):
    class WithServer(Job):
        async def go(self, openai, tools):
            command = {"command": sys.executable, "args": ["-c", MCP_SERVER]}
            async with MCPServerStdio(command, client_session_timeout_seconds=60) as server:
                model = OpenAIChatCompletionsModel("m", openai)
                agent = GatedAgent("Support", model=model, mcp_servers=[server], desk=client)
                await agents.Runner.run(agent, self.script.key, run_config=UNTRACED)

    job = WithServer(client, outside, call("look", shelf=1), call("look", shelf=0))
    job.step()
    assert job.run(desk).statuses == ["failed", "succeeded"]


def test_the_agents_sdk_keeps_its_hooks_and_is_told_what_cannot_be_gated(client, outside):
    class Hooks(agents.AgentHooks):
        async def on_start(self, *_):
            heard.append("start")

        async def on_llm_end(self, *_):
            heard.append("turn")

    async def run(tool):
        script = outside.script(call("look"))
        script.lenient = True
        async with AsyncOpenAI(base_url=f"{outside.url}/v1", api_key="none") as openai:
            model = OpenAIChatCompletionsModel("m", openai)
            agent = GatedAgent("Support", model=model, tools=[tool], hooks=Hooks(), desk=client)
            await agents.Runner.run(agent, script.key, run_config=UNTRACED)

    heard = []
    with pytest.raises(agents.UserError, match=r"inside `with desk\.session"):
        asyncio.run(run(agents.function_tool(lambda: 1, name_override="look")))
    assert heard == ["start", "turn"]
    with pytest.raises(agents.UserError, match="LocalShellTool cannot be gated"):
        asyncio.run(run(agents.LocalShellTool(print)))
