"""The files that people's tools write are read rightly, or refused."""

import asyncio
import json
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, messages_to_dict
from langchain_core.tools import ToolException, tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelRetry
from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from tests.harness.outside import call
from tests.traces.test_readers import ASK, CHAT, DONE, read
from traces import payloads
from traces.actors import SHELL
from traces.fields import new_id
from traces.importing import arrivals
from traces.models import Run
from traces.replay import archive
from traces.steps import Message, ModelTurn, Notice

CASES = Path(__file__).parent / "cases"
REFUNDED = (["find_order succeeded", "refund succeeded"], 600, 30, "Refunded 12 for B17.")
RIGHT = {
    "claude_code_session.jsonl": (
        *(["Read succeeded"] * 2, 2200, 120),
        "One has apples, the other pears.",
    ),
    "codex_rollout.jsonl": (["exec_command succeeded", "apply_patch succeeded"], 600, 35, "Fixed."),
    "langfuse_trace.json": (["refund succeeded"], 300, 30, "Refunded B17."),
    "langchain_dumps.json": REFUNDED,
    "pydantic_ai_history.json": REFUNDED,
    "vercel_ui_messages.json": (["find_order succeeded", "refund failed"], 0, 0, "I could not."),
    "inspect_log.json": (["refund failed"], 300, 30, "I could not."),
}


def case(name):
    text = (CASES / name).read_text()
    return list(map(json.loads, text.splitlines())) if name.endswith("l") else json.loads(text)


def figures(run):
    answer = run.steps[run.answer - 1].body["text"] if run.answer else None
    calls = [f"{made.tool} {made.status}" for made in run.calls]
    return calls, run.input_tokens, run.output_tokens, answer


def texts(run, kind):
    return [each.text for each in run.contents(kind).values()]


def stored():
    return archive.load(Run.objects.order_by("created_at"))


@pytest.mark.parametrize("name", RIGHT)
def test_each_tools_file_is_one_run_with_the_right_values_however_it_was_saved(desk, name):
    clean = (CASES / name).read_bytes()
    assert "imported 1 run" in desk.upload(b"\xef\xbb\xbf\r\n" + clean.replace(b"\n", b"\r\n\r\n"))
    (run,) = stored()
    assert figures(run) == RIGHT[name]
    assert f"upload.jsonl ({run.source['format']})" in desk.page(f"/runs/{run.id}/")
    assert name.replace("_", "-").startswith(run.source["format"])
    assert "0 calls; 1 already here" in desk.command("import", CASES / name).stdout


def test_the_other_right_values():
    claude, codex, langfuse, *_, vercel, inspect = (read(case(name))[0] for name in RIGHT)
    assert (len(claude.contents(ModelTurn)), claude.session) == (2, "s-1")
    assert (codex.model, texts(codex, Message)) == ("gpt-x-codex", ["Fix the typo in a.txt."])
    assert [turn.input_tokens for turn in codex.contents(ModelTurn).values()] == [100, 200, 300]
    assert {str(run.created_at.date()) for run in (langfuse, inspect)} == {"2026-03-02"}
    for run in (vercel, inspect):
        assert run.outcome_of(run.calls[-1]).ending.error.message == "The till is closed."
    assert inspect.reward == 0


def claude_line(kind, content, **more):
    message = {"role": kind, "content": content} | more.pop("message", {})
    return {"type": kind, "sessionId": "s", "uuid": new_id("u"), "message": message} | more


def test_what_claude_code_writes_itself_is_not_taken_for_the_user_or_the_model(desk):
    use = {"type": "tool_use", "id": "t", "name": "Bash", "input": {}}
    no = "The user doesn't want to proceed with this tool use. The tool use was rejected."
    asked = claude_line("user", [{"type": "text", "text": "Tidy up."}, {"type": "image"}])
    lines = [
        {"type": "summary", "summary": "Tidying"},
        claude_line("user", "Caveat: local commands follow.", isMeta=True),
        claude_line("user", "<command-name>/model</command-name>", uuid="c"),
        claude_line("user", "<local-command-stdout>Set</local-command-stdout>", parentUuid="c"),
        *(asked, asked, claude_line("assistant", [use])),
        claude_line("user", [{"type": "tool_result", "content": no, "is_error": True}]),
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Only logs."}},
        claude_line("user", "Search.", isSidechain=True),
        claude_line("assistant", "Found.", isSidechain=True),
        claude_line(
            "assistant", "Overloaded", message={"model": "<synthetic>"}, isApiErrorMessage=True
        ),
    ]
    report = desk.upload("\n".join(map(json.dumps, lines)) + '\n{"type": "assistant", "mess')
    (run,) = stored()
    assert texts(run, Message) == ["Tidy up.\n[image]", "Only logs."]
    assert (run.status, run.session, figures(run)[0]) == ("failed", "s", ["Bash rejected"])
    assert [turn.agent for turn in run.contents(ModelTurn).values()] == ["", "sub-agent"]
    for words in ("1 summary line", "1 repeated line", "1 image part", "1 unreadable line"):
        assert words in report
        assert words in desk.page(f"/runs/{run.id}/")
    assert desk.search("session:s") == [run.id]
    assert "1 already here" in desk.upload(desk.export(run=run.id))


def test_a_claude_code_stream_is_counted_by_its_last_line():
    reply = claude_line("assistant", "Done.", message={"usage": {"output_tokens": 1}})
    used = {"inputTokens": 10, "cacheReadInputTokens": 90, "outputTokens": 30}
    (run,) = read(
        [reply | {"parent_tool_use_id": None}, {"type": "result", "modelUsage": {"m": used}}]
    )
    assert (figures(run), run.steps[0].content.output_tokens) == (([], 100, 30, "Done."), None)


@pytest.mark.parametrize(
    ("output", "status"),
    [
        ("Chunk ID: a\nWall time: 1 seconds\nProcess exited with code 1\nOutput:\n", "failed"),
        ("Exit code: 0\nWall time: 1 seconds\nOutput:\nExit code: 1", "succeeded"),
        ('{"output": "No such file", "metadata": {"exit_code": 2}}', "failed"),
        ("apply_patch verification failed: no such file", "failed"),
        ([{"type": "input_text", "text": "Script failed\n"}], "failed"),
        ("exec command rejected by user", "rejected"),
        ("aborted by user after 1.2s", "unknown"),
    ],
)
def test_a_codex_call_ends_as_its_output_says(output, status):
    lines = case("codex_rollout.jsonl")
    lines[7]["payload"]["output"] = output
    assert read(lines)[0].calls[0].status == status


def test_codex_rollouts_of_the_earliest_form_and_one_after_another():
    items = [line["payload"] for line in case("codex_rollout.jsonl") if "item" in line["type"]]
    header = {"id": "s", "timestamp": "2025-08-01T10:00:00Z", "instructions": None}
    (early,) = read([header, {"record_type": "state"}, *items])
    assert figures(early) == (RIGHT["codex_rollout.jsonl"][0], 0, 0, "Fixed.")
    other = case("codex_rollout.jsonl")
    other[0]["payload"]["id"] = "s-3"
    assert [run.session for run in read(case("codex_rollout.jsonl") + other)] == ["s-2", "s-3"]


@pytest.fixture(scope="module")
def langchain_run():
    """The messages of a real agent's run, and the tree of runs that LangSmith is sent."""

    class Model(FakeMessagesListChatModel):
        def bind_tools(self, tools, **_):
            return self

    @tool
    def refund(order: str):
        """Refund an order."""
        if order == "B18":
            raise ToolException("The till is closed.")
        return "refunded"

    refund.handle_tool_error = True
    used = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    replies = [
        AIMessage("", tool_calls=[{"name": "refund", "args": {"order": order}, "id": order}])
        for order in ("B17", "B18")
    ] + [AIMessage([{"type": "reasoning", "reasoning": "Hm."}, {"type": "text", "text": "One."}])]
    replies = [each.model_copy(update={"usage_metadata": used}) for each in replies]
    collector = RunCollectorCallbackHandler(_schema_format="original+chat")  # LangSmith's form
    state = create_agent(Model(responses=replies), [refund]).invoke(
        {"messages": [("user", "Refund both.")]},
        {"callbacks": [collector], "metadata": {"thread_id": "t-1"}},
    )

    def plain(run):
        keys = ("id", "name", "run_type", "start_time", "end_time", "inputs", "outputs", "extra")
        own = {key: getattr(run, key) for key in (*keys, "parent_run_id", "trace_id")}
        return own | {"child_runs": list(map(plain, run.child_runs))}

    def spelled(value):
        return value.model_dump() if hasattr(value, "model_dump") else str(value)

    tree = json.dumps(plain(collector.traced_runs[0]), default=spelled)
    return state["messages"], json.loads(tree)


BOTH = (["refund succeeded", "refund failed"], 300, 30, "One.")


@pytest.mark.parametrize(
    "write",
    [dumpd, messages_to_dict, lambda all: {"values": {"messages": [m.model_dump() for m in all]}}],
)
def test_messages_as_langchain_writes_them(langchain_run, write):
    (run,) = read(write(langchain_run[0]))
    assert (figures(run), run.steps[-1].body["reasoning"]) == (BOTH, "Hm.")


def test_a_langsmith_trace_nested_flat_or_only_its_root(desk, langchain_run):
    def flat(run):
        return [run | {"child_runs": None}, *(r for c in run["child_runs"] for r in flat(c))]

    tree = langchain_run[1]
    assert "imported 1 run with 2 calls." in desk.upload(flat(tree)[::-1])
    (run,) = stored()
    assert (figures(run), texts(run, Message), run.session) == (BOTH, ["Refund both."], "t-1")
    assert "1 already here" in desk.upload([tree])
    (alone,) = read(tree | {"child_runs": None, "child_run_ids": ["a", "b"]})
    assert (figures(alone), alone.source["passed_over"]) == (BOTH, {"missing child run": 2})


def langsmith_run(name, kind, second, **more):
    times = {"start_time": f"2026-03-02T10:00:0{second}", "end_time": f"2026-03-02T10:00:0{second}"}
    place = {"id": name, "dotted_order": f"20260302T1Z{name}"}
    place["parent_run_id"] = None if kind == "chain" else "root"
    return place | times | {"name": name, "run_type": kind, "inputs": {}} | more


ROOT, *CHILDREN = LANGSMITH = [
    langsmith_run("root", "chain", 0),
    langsmith_run("pay", "tool", 1, error="no funds", outputs={}),
    langsmith_run(
        *("chat", "llm", 2),
        inputs={"system": "Be brief.", "messages": [ASK]},
        outputs=DONE,
        extra={"metadata": {"usage_metadata": {"input_tokens": 9, "output_tokens": 2}}},
    ),
]
ENDING = ("end_time", "outputs", "error")
POSTS = [{key: run[key] for key in run if key not in ENDING} for run in LANGSMITH]
PATCHES = [{key: run.get(key) for key in (*ENDING, "dotted_order")} for run in LANGSMITH]


@pytest.mark.parametrize(
    "records",
    [
        [ROOT | {"children": CHILDREN}],
        [ROOT | {"runs": CHILDREN}],
        [{"post": POSTS, "patch": PATCHES}],
        [
            line
            for post, patch in zip(POSTS, PATCHES, strict=True)
            for line in (post, patch | {"operation": "patch", "id": post["id"]})
        ],
        [ROOT, CHILDREN[0] | {"error": None, "status": "error"}, CHILDREN[1]],
    ],
    ids=["children", "runs", "batch", "operations", "status"],
)
def test_a_langsmith_trace_as_scripts_and_its_sdk_save_it(desk, records):
    assert "imported 1 run with 1 call." in desk.upload(records)
    (run,) = stored()
    assert (figures(run), run.system) == ((["pay failed"], 9, 2, "Done."), "Be brief.")


def test_the_answer_of_a_graph_without_model_runs_is_its_last_message():
    (run,) = read([ROOT | {"outputs": {"messages": CHAT}}, CHILDREN[0]])
    assert figures(run) == (["pay failed"], 0, 0, "Done.")


def test_a_tool_that_had_not_ended_when_its_trace_was_exported_did_not_succeed():
    trace = case("langfuse_trace.json")
    trace["observations"][1] |= {"endTime": None, "output": None}
    assert [read(each)[0].calls[0].status for each in (trace, POSTS)] == ["unknown"] * 2


def test_a_langfuse_generation_with_a_prompt_of_its_own_and_openais_names_for_tokens():
    trace = case("langfuse_trace.json")
    trace["observations"][2] |= {
        "input": {"config": {"system_instruction": "Be brief."}, "contents": [ASK]},
        "usageDetails": {"prompt_tokens": 100, "completion_tokens": 10},
    }
    (run,) = read(trace)
    assert (figures(run), run.system) == (RIGHT["langfuse_trace.json"], "Be brief.")


@pytest.mark.parametrize("layout", ["lines", "lists", "files"])
def test_a_langfuse_trace_apart_from_its_observations_is_still_one_run(desk, layout):
    trace, observations = case("langfuse_trace.json").values()
    trace |= {"bookmarked": False, "sessionId": "s-9", "observations": ["o1", "o2", "o3", "o4"]}
    trace |= {key: observations[0][key] for key in ("input", "output")}
    files = {
        "lines": [[trace, *observations]],
        "lists": [[{"traces": [trace], "observations": observations}]],
        "files": [observations, [trace]],
    }[layout]
    reports = [desk.upload(each) for each in files]
    assert "imported 1 run with 1 call." in reports[0]
    (run,) = stored()
    assert (figures(run), run.session) == (RIGHT["langfuse_trace.json"], "s-9")
    assert desk.command("erase", run.id).returncode == 0
    assert "imported 0 runs" in desk.upload(files[-1])


def test_langfuse_observations_join_across_files_and_count_all_their_tokens(desk):
    observations = case("langfuse_trace.json")["observations"]
    observations[0]["usageDetails"] |= {"input_cache_read": 1000, "output_reasoning": 64}
    observations[0] |= {"sessionId": "s-9", "userId": "ann"}
    desk.upload(observations[:2])
    desk.upload([{"data": observations[2:], "meta": {"page": 2}}])
    (run,) = stored()
    assert figures(run) == (["refund succeeded"], 1300, 94, "Refunded B17.")
    assert (run.session, run.user) == ("s-9", "ann")


@pytest.mark.parametrize(
    "proposed",
    [
        [{"toolCallId": "c1", "toolName": "refund", "input": '{"order": "B17"}'}],
        [{"type": "tool_use", "id": "c1", "name": "refund", "input": {"order": "B17"}}],
        {"output": [{"type": "function_call", "name": "refund", "arguments": '{"order": "B17"}'}]},
        {"index": 0, "message": {"role": "assistant", "tool_calls": [call("refund", order="B17")]}},
    ],
)
def test_a_langfuse_trace_without_tool_observations_has_the_calls_of_its_replies(proposed):
    trace = case("langfuse_trace.json")
    last, tool, first, _ = trace["observations"]
    tool["type"], first["output"] = "SPAN", json.dumps(json.dumps(proposed))
    result = {"role": "refund", "content": "refunded", "additional_kwargs": {}}
    declared = {"role": "tool", "content": {"type": "function", "function": {"name": "refund"}}}
    last["input"] = [*json.loads(last["input"])[:2], result, declared]
    (run,) = read(trace)
    assert (figures(run), run.calls[0].arguments) == (
        RIGHT["langfuse_trace.json"],
        {"order": "B17"},
    )
    assert (texts(run, Message), texts(run, Notice)) == (["Refund order B17."], [])


def test_a_history_as_pydantic_ai_writes_it():
    replies = [
        [ThinkingPart("Hm."), ToolCallPart("find", {"order": "B1"})],
        [ToolCallPart("find", '{"order": "B17"}'), ToolCallPart("refund", {})],
        [TextPart("I may not.")],
    ]
    used = {"input_tokens": 100, "output_tokens": 10}
    model = FunctionModel(lambda *_: ModelResponse(replies.pop(0), usage=RequestUsage(**used)))
    agent = Agent(model, instructions="Be brief.", output_type=[str, DeferredToolRequests])

    @agent.tool_plain
    def find(order: str):
        if order == "B1":
            raise ModelRetry("No such order.")
        return {"role": "customer"}

    agent.tool_plain(lambda: "done", name="refund", requires_approval=True)
    asked = asyncio.run(agent.run("Refund B17."))
    no = DeferredToolResults(approvals={asked.output.approvals[0].tool_call_id: False})
    done = asyncio.run(agent.run(message_history=asked.all_messages(), deferred_tool_results=no))

    (run,) = read(json.loads(done.all_messages_json()))
    calls = ["find failed", "find succeeded", "refund rejected"]
    assert figures(run) == (calls, 300, 30, "I may not.")
    assert (run.system, texts(run, Notice)) == ("Be brief.", [])


def test_messages_as_vercels_sdk_writes_them():
    (run,) = read({"id": "chat", "messages": case("vercel_written.json")})
    assert figures(run)[0] == ["find_order succeeded", "refund failed", "wire unknown"]
    assert "approval-requested" in texts(run, Notice)[0]
    assert run.source["passed_over"] == {"source-url part": 1}
    made = {"state": "result", "toolCallId": "c", "toolName": "pay", "args": {}, "result": 1}
    part = {"type": "tool-invocation", "toolInvocation": made}
    for older in (
        {"toolInvocations": [made]},
        {"parts": [part, {"type": "text", "text": "Done."}]},
    ):
        assert figures(read([ASK, DONE | older])[0]) == (["pay succeeded"], 0, 0, "Done.")


def test_a_log_as_inspect_writes_it_in_both_forms(desk):
    done = desk.command("import", CASES / "inspect_written.eval", CASES / "inspect_written.json.gz")
    assert "imported 3 runs with 2 calls" in done.stdout
    assert "0 calls; 3 already here" in done.stdout
    good, bad, broken = sorted(stored(), key=lambda run: run.context["sample"])
    assert (figures(good), good.reward) == ((["refund succeeded"], 300, 20, "Refunded."), 1)
    assert (figures(bad), bad.reward) == ((["refund failed"], 300, 20, "I could not."), 0)
    assert good.outcome_of(good.calls[0]).whole_result == "refunded " * 20
    assert [turn.input_tokens for turn in good.contents(ModelTurn).values()] == [150, 150]
    assert (broken.status, broken.reward, good.tools[0].name) == ("failed", None, "refund")


@pytest.mark.parametrize(
    ("record", "why"),
    [
        ({"conversations": [{"from": "human", "value": "Pay."}]}, "no conversation"),
        ([ASK, {"role": "observation", "content": "3"}], "unknown role observation"),
        ({"id": 1, "epoch": 1, "target": "", "messages": [{"role": "judge"}]}, "role judge"),
        ([ASK, DONE | {"toolCalls": [{"name": "pay"}]}], "tool calls in an unknown form"),
        ([ASK, DONE | {"content": [{"type": "toolCall"}]}], "tool calls in an unknown form"),
        ([ASK, {"role": "assistant", "text": "Done."}], "text in an unknown form"),
    ],
)
def test_an_unknown_shape_is_refused_with_the_known_formats(desk, record, why):
    report = desk.upload([record])
    for words in ("imported 0 runs", why, "Codex rollouts", "Vercel UI messages"):
        assert words in report


def test_what_lies_between_and_inside_plain_messages_is_counted():
    picture = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}]}
    (run,) = read({"messages": [picture, {"event": "tick"}], "response": "data: {}"})
    assert run.source["passed_over"] == {"image_url part": 1, "other event": 1, "response field": 1}


def from_release_1(value, recording):
    """Store a run under the key that release 1 made of the value."""
    recording.source = {"format": "openai-chat"}
    run = Run(id=new_id("run"), import_key=payloads.sha256([[payloads.sha256(value), 1], None]))
    arrivals.atomically(lambda: arrivals.admit([(run, recording)], SHELL))
    return run.id


def test_what_release_1_read_rightly_is_already_here(desk):
    lines, trace = case("claude_code_session.jsonl"), case("langfuse_trace.json")
    from_release_1(lines, read(lines)[0])
    assert "1 already here" in desk.upload([{"type": "summary"}, *lines])
    generation = trace["observations"][0]
    from_release_1(generation, read(generation)[0])
    assert "1 already here" in desk.upload([trace | {"observations": [generation]}])


def test_what_release_1_misread_is_read_again_once_unless_it_was_erased(desk):
    messages, trace = case("vercel_ui_messages.json"), case("langfuse_trace.json")
    from_release_1(messages, read([ASK, DONE])[0])
    assert "imported 1 run with 2 calls" in desk.upload([messages])
    assert "1 already here" in desk.upload([messages])
    run = from_release_1(trace["observations"][0], read(CHAT)[0])
    assert desk.command("erase", run).returncode == 0
    assert "imported 0 runs with 0 calls; left out 1 erased run" in desk.upload([trace])
