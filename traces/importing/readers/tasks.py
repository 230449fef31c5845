"""What a benchmark's file says of the task that a run was set. The agent was not shown it."""

from traces import payloads
from traces.formats.fields import first, objects, word
from traces.payloads import Json, JsonObject

_LONGEST = 100_000


def told_by(wrapper: JsonObject) -> JsonObject:
    """tau-bench keeps the task with each run, and tau2 lists the tasks beside the runs."""
    info = wrapper.get("info")
    listed = (
        each for each in objects(wrapper.get("tasks")) if each.get("id") == wrapper.get("task_id")
    )
    task = first(info, "task") or first(wrapper, "task") or next(listed, None)
    criteria = first(task, "evaluation_criteria") or task
    scenario = first(first(task, "user_scenario"), "instructions")
    found = {
        "instruction": first(task, "instruction", "problem_statement") or scenario,
        "actions": [_action(each) for each in objects(first(criteria, "actions"))]
        if isinstance(first(criteria, "actions"), list)
        else None,
        "outputs": first(criteria, "outputs", "communicate_info") or None,
        "reward": first(info, "reward_info") or first(wrapper, "reward_info", "verifier_result"),
    }
    return {name: _bounded(value) for name, value in found.items() if value is not None}


def _action(action: JsonObject) -> JsonObject:
    """tau2 expects some actions of the user, on the user's own device."""
    call = {"tool": word(action, "name"), "arguments": first(action, "kwargs", "arguments") or {}}
    return call | {"by_user": True} if word(action, "requestor") == "user" else call


def _bounded(value: Json) -> Json:
    size = len(payloads.dumps(value))
    return value if size <= _LONGEST else f"[It has {size:,} characters, and was not kept.]"
