"""The TypeScript client and its example, in real processes against a real desk."""

import json
import signal
import uuid

import pytest

from tests.harness import dialects
from tests.harness.basics import ROOT, eventually
from tests.harness.driver import Run
from tests.harness.elsewhere import SETTINGS
from tests.harness.node import CLIENT, Application
from tests.harness.outside import Http, call, completion

EXAMPLE = (ROOT / "examples/with_vercel_ai.mjs").read_text()


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    application = Application(tmp_path_factory.mktemp("node"))
    application.npm("install", CLIENT)
    return application


@pytest.fixture(scope="module")
def desk(open_desk):
    more = '[tools.send]\n[privacy]\nmask = ["card"]'
    with open_desk("sqlite", SETTINGS.replace('"hasty", ', '"hasty", "send", ') + more) as desk:
        yield desk.start()


@pytest.fixture
def next_request(desk):
    seen = {request["id"] for request in desk.list("/approvals")}

    def take():
        request = eventually(lambda: [r for r in desk.list("/approvals") if r["id"] not in seen])[
            -1
        ]
        seen.add(request["id"])
        return request

    return take


def model(outside, *replies):
    script = outside.script(*replies)
    script.lenient = True
    return script, {"OPENAI_BASE_URL": f"{outside.url}/v1", "OPENAI_API_KEY": "none"}


def streamed(reply):
    """The AI SDK insists that each choice of a stream has its index."""
    events = dialects.Chat.events(completion(reply))
    for event in events:
        event["choices"] = [choice | {"index": 0} for choice in event["choices"]]
    return Http(dialects.as_stream(events), headers=dialects.STREAM)


def test_the_approved_arguments_run_and_a_restart_is_ridden_out(node, desk, next_request):
    source = """
        const refund = ({ amount, on }, unseen) => ({ amount, weekday: on.getUTCDay(), unseen });
        say(await desk.gated(refund)({ amount: 500, on: new Date(0) }, "kept"));
    """
    program = node.start(desk, source)
    request = next_request()
    assert request["arguments"] == {"amount": 500, "on": "1970-01-01T00:00:00.000Z"}
    desk.kill()
    desk.start().decide(request, arguments={"amount": 50, "on": "2027-01-04"})
    (result,) = program.said()
    assert '"amount":50' in result.pop("agentdesk_note")
    assert result == {"amount": 50, "weekday": 1, "unseen": "kept"}
    assert desk.get(f"/calls/{request['call']}")["result"] == result


def test_a_function_and_its_caller_get_the_values_behind_masks(node, desk, next_request):
    source = """
        const order = "4111 1111 1111 1111";
        const refund = desk.gated((given) => given, { name: "refund" });
        say(await refund({ order, amount: 9 }), await caught(refund({ order: "[masked card]" })));
    """
    program, request = node.start(desk, source), next_request()
    desk.decide(request, arguments={"order": "[masked card]", "amount": 5})
    result, refusal = program.said()
    assert (result["order"], result["amount"]) == ("4111 1111 1111 1111", 5)
    assert "masked" not in result["agentdesk_note"] and "cannot be sent as a value" in refusal
    assert desk.get(f"/calls/{request['call']}")["result"]["order"] == "[masked card]"


def test_a_large_integer_is_exact_or_does_not_run(node, desk, next_request):
    source = """
        const refund = desk.gated(({ amount }) => [amount], { name: "refund", onEdit: String });
        say(await refund({ amount: 1n }), await caught(refund({ amount: 1 })));
    """
    program, large, calls = node.start(desk, source), 2**53 + 1, []
    for _ in range(2):
        desk.decide(request := next_request(), arguments={"amount": large})
        calls.append(f"/calls/{request['call']}")
    exact, refusal = program.said()
    assert (exact, desk.get(calls[0])["result"]) == (str(large), [large])
    assert f"did not run. amount was approved as {large}" in refusal
    assert desk.get(calls[1])["status"] == "failed"


def test_a_session_shares_a_run_and_each_ending_is_sorted(node, desk, next_request):
    source = """
        const messages = [{ role: "user", content: "Hurry." }];
        const throwing = (name, error) => caught(desk.gated(() => { throw error; }, { name })());
        await desk.session({ messages, context: { customer: "c-1" } }, async () => {
          const silence = new Error("No receipt.", { cause: AbortSignal.abort().reason });
          const both = [throwing("look", new RangeError("Gone.")), throwing("send", silence)];
          say(...await Promise.all(both));
          say(await desk.gated(() => "Ran.", { name: "refund", onRefusal: String })());
          const hasty = desk.gated(() => "Ran.", { name: "refund", waitS: 0.1 });
          say(await caught(hasty({ amount: 2 })));
          say(await caught(desk.gated(() => "Ran.", { name: "pay" })({ amount: 1 })));
        });
    """
    program = node.start(desk, source)
    desk.decide(request := next_request())
    assert program.said() == ["RangeError: Gone.", "Error: No receipt."]
    desk.decide(next_request(), "reject", reason="Not today.")
    for words in ("Not today.", "Refused: Nobody let it run within 0.1 s.", "The desk runs pay"):
        assert words in program.said()[0]
    run = Run(desk, request["run"])
    assert run.statuses == ["failed", "unknown", "rejected", "cancelled", "cancelled"]
    assert (run.steps[1]["text"], desk.get(run.path)["context"]) == ("Hurry.", {"customer": "c-1"})


def test_the_model_hears_of_an_edit_whatever_the_function_gives(node, desk, next_request):
    source = """
        import { z } from "zod";
        const parameters = z.object({ amount: z.number().min(5) });
        const options = { name: "send", description: "Sends the money at once.", parameters };
        const edited = (fn) => caught(desk.gated(fn, options)({ amount: 9 }));
        const broken = () => JSON.parse("{");
        say(await edited(() => "Sent."), await edited(broken), await edited(() => [1]));
        say(desk.notes(), desk.notes(), await edited(() => "Sent."));
    """
    program = node.start(desk, source, NODE_NO_WARNINGS="1")
    for amount in (5, 5, 5, 4):
        card = desk.page(f"/approvals/{(request := next_request())['id']}/")
        assert "Sends the money at once." in card
        assert desk.decide(request, arguments={"amount": "five"}).status_code == 422
        desk.decide(request, arguments={"amount": amount})
    (text, error, other), ((note,), again, unfit) = program.said(), program.said()
    assert (text, other, again) == (f"Sent.\n\n{note}", [1], [])
    assert '{"amount":5}' in note and error.startswith("SyntaxError") and error.endswith(note)
    assert "did not run. Its schema refuses the edited arguments: amount: Too small" in unfit


@pytest.mark.parametrize(("options", "status"), [("", "cancelled"), ("id: 'kept',", "pending")])
def test_an_abort_withdraws_a_call_unless_its_session_has_a_name(
    node, desk, next_request, options, status
):
    source = f"""
        const stop = new AbortController();
        process.on("SIGTERM", () => stop.abort());
        const refund = desk.gated(() => "Ran.", {{ name: "refund" }});
        say(await caught(desk.session({{ {options} signal: stop.signal }}, refund)));
    """
    program, request = node.start(desk, source), next_request()
    program.terminate()
    assert "AbortError" in program.said()[0]
    assert desk.get(f"/calls/{request['call']}")["status"] == status


def test_a_handle_is_resumed_in_another_process_once(node, desk, next_request):
    gate = 'const refund = desk.gated(({ amount }) => `Sent ${amount}.`, { name: "refund" });'
    source = """
        const submit = () => desk.submit(refund, { amount: 9 });
        const twice = async () => [await submit(), await submit()];
        const handles = await desk.session({ id: "later" }, twice);
        say(...handles, await caught(desk.resume(handles[0], refund)));
    """
    handle, twin, early = node.start(desk, gate + source).said()
    assert handle != twin and early.startswith("Pending")
    desk.decide(next_request(), arguments={"amount": 5})
    source = """
        const resume = (gated) => caught(desk.resume(process.argv[2], gated));
        const look = desk.gated(function look() {});
        say(await resume(look), await resume(refund), await resume(refund));
    """
    wrong, first, second = node.start(desk, gate + source, handle).said()
    assert "is a call to refund, not to look" in wrong
    assert first.startswith("Sent 5.\n\nA person edited") and second.startswith("Refused")


def test_an_answer_outlasts_the_clients_patience(node, desk):
    source = """
        import { once } from "node:events";
        const alive = setInterval(() => {}, 1000);
        async function look() {
          const told = once(process, "SIGTERM");
          say("Running.");
          await told;
          return "Found.";
        }
        say(await new Desk({ patienceS: 0 }).gated(look)());
    """
    program = node.start(desk, source, NODE_NO_WARNINGS="1")
    program.said()
    desk.kill()
    program.terminate()
    assert program.said() == ["Found."]
    run = Run(desk, desk.start().list("/runs")[0]["id"])
    eventually(lambda: run.calls[0]["result"] == "Found.")


def test_a_call_joins_the_current_trace(node, desk):
    source = """
        import { trace } from "@opentelemetry/api";
        import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
        new NodeTracerProvider().register();
        await trace.getTracer("shop").startActiveSpan("job", async (span) => {
          await desk.gated(function look() {})();
          say(span.spanContext().traceId);
        });
    """
    (trace,) = node.start(desk, source).said()
    assert Run(desk, *desk.search(f"trace:{trace}")).statuses == ["succeeded"]


def test_it_starts_and_follows_a_run(node, shared_desks):
    desk = shared_desks("sqlite")
    source = """
        const run = await desk.start("support", process.argv[2], { session: "thread-1" });
        const kinds = [];
        for await (const step of desk.follow(run.id)) kinds.push(step.kind);
        await desk.send(run.id, "And then?");
        let written = "";
        for await (const { kind, data } of desk.events(run.id)) {
          if (kind === "text") written += data.text;
        }
        say(kinds, written, (await desk.wait(run.id)).answer);
    """
    program = node.start(desk, source, desk.outside.script(call("echo"), "Hello.", "Bye.").key)
    assert program.said() == [["message", "turn", "result", "turn"], "Hello.Bye.", "Bye."]


@pytest.mark.parametrize("death", [signal.SIGTERM, signal.SIGKILL])
def test_the_example_outlives_its_process(node, desk, outside, next_request, death):
    refunds = [call("refund", order="A1", amount=amount) for amount in (500, 500, 7)]
    script, variables = model(outside, *refunds, "All done.")
    arguments = (f"Refund A1. {script.key}", uuid.uuid4().hex)
    first = node.start(desk, EXAMPLE, *arguments, prelude="", **variables)
    request = next_request()
    first.send_signal(death)
    first.wait()
    second = node.start(desk, EXAMPLE, *arguments, prelude="", **variables)
    card = desk.page(f"/approvals/{request['id']}/")
    assert "Refund A1." in card and "This moves money." in card
    desk.decide(request, arguments={"order": "A1", "amount": 50})
    desk.decide(next_request(), "reject", reason="Once is enough.")

    assert second.output() == "All done.\n"
    assert Run(desk, request["run"]).statuses == ["succeeded", "rejected"]
    edited, refused = script.heard
    assert "Refunded 50 " in edited and "A person edited" in edited and "Once is enough." in refused


def test_streamed_tools_share_a_session_and_a_refusal_fails(node, desk, outside, next_request):
    source = """
        import { openai } from "@ai-sdk/openai";
        import { jsonSchema, stepCountIs, streamText } from "ai";
        const inputSchema = jsonSchema({ properties: { amount: { type: "number" } } });
        const toModelOutput = ({ output }) => ({ type: "json", value: output.sent });
        const tools = desk.gatedTools({
          refund: { inputSchema, async *execute({ amount }) { yield []; yield [amount]; } },
          send: { inputSchema, execute: ({ amount }) => ({ sent: amount }), toModelOutput },
        });
        const prompt = process.argv[2];
        const options = { model: openai.chat("m"), tools, stopWhen: stepCountIs(9), prompt };
        const steps = await desk.session({}, () => streamText(options)).steps;
        say(...steps.map((step) => step.content.at(-1).type));
    """
    calls = [call(tool, amount=9) for tool in ("refund", "send", "send")]
    script, variables = model(outside, *map(streamed, [*calls, "All done."]))
    program = node.start(desk, source, script.key, **variables)
    for _ in range(2):
        desk.decide(next_request(), arguments={"amount": 5})
    desk.decide(request := next_request(), "reject")

    assert program.said() == ["tool-result", "tool-result", "tool-error", "text"]
    run = Run(desk, request["run"])
    assert run.statuses == ["succeeded", "succeeded", "rejected"]
    told = [f"{json.dumps(output)}\n\n{run.calls[0]['note']}" for output in ([5], 5)]
    assert script.heard[:2] == told
