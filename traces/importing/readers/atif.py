"""The Agent Trajectory Interchange Format."""

from traces import payloads
from traces.formats.fields import (
    declarations,
    first,
    moment,
    objects,
    proposal,
    result_of,
    said_by,
    text_of,
    tokens,
    word,
)
from traces.formats.usage import usage_of
from traces.importing.readers import leftovers
from traces.importing.readers.transcript import Transcript
from traces.messages import Answer, Aside, Turn
from traces.payloads import JsonObject


def recognises(record: JsonObject) -> bool:
    steps = objects(record.get("steps"))
    versioned = word(record, "schema_version").startswith("ATIF")
    return versioned or any({"source", "step_id"} <= set(step) for step in steps)


def read(record: JsonObject) -> Transcript:
    if not isinstance(record.get("steps"), list):
        raise ValueError("it says that it is ATIF, but has no list of steps")
    transcript = Transcript("atif")
    recording = transcript.recording
    agent, totals = record.get("agent"), record.get("final_metrics")
    recording.agent, recording.model = word(agent, "name"), word(agent, "model_name")
    recording.tools = declarations(first(agent, "tool_definitions"))
    recording.input_tokens = tokens(first(totals, "total_prompt_tokens")) or 0
    recording.output_tokens = tokens(first(totals, "total_completion_tokens")) or 0
    transcript.passed_over["unreadable step"] = len(record["steps"]) - len(objects(record["steps"]))
    transcript.passed_over["sub-agent"] = len(objects(record.get("subagent_trajectories")))
    for number, step in enumerate(objects(record["steps"]), 1):
        if (source := word(step, "source").strip().lower()) not in ("system", "user", "agent"):
            raise ValueError(f"the source of its step {number} is not system, user or agent")
        at, text = moment(step.get("timestamp")), text_of(step.get("message"))
        calls = tuple(
            proposal(call.get("function_name"), call.get("arguments"), call.get("tool_call_id"))
            for call in objects(step.get("tool_calls"))
        )
        if source == "agent":
            turn = Turn(text, calls, reasoning=word(step, "reasoning_content"))
            model = word(step, "model_name") or recording.model
            transcript.add(turn, at, model=model, **vars(usage_of(step.get("metrics"))))
        else:
            for entry in said_by(source, text):
                transcript.add(entry, at)
        for omission in leftovers.of_parts(step.get("message")):
            transcript.add(omission)
        for result in objects(first(step.get("observation"), "results")):
            value = result_of(first(result, "content", "subagent_trajectory_ref"))
            if calls or result.get("source_call_id"):
                flags = (
                    first(holder, "is_error", "error") for holder in (result, result.get("extra"))
                )
                transcript.add(Answer(value, word(result, "source_call_id"), failed=any(flags)), at)
            else:
                transcript.add(Aside(f"Observed: {payloads.as_text(value)}"), at)
    return transcript
