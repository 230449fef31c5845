"""The executors of tools, checks, previews and sandboxes. Only the gate may import this module."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from agentdesk.addresses import is_url
from agentdesk.config import Config, Tool
from agentdesk.executors import children, http, operations, outcome
from agentdesk.executors.code import Code
from agentdesk.executors.outcome import Executor, Invocation, Outcome
from traces.payloads import JsonObject
from traces.vocabulary import ErrorType

logger = logging.getLogger(__name__)


def tool_executor(
    tool: Tool, config: Config, code: Code, run_id: str
) -> AbstractContextManager[Executor]:
    """Connect or load first, so that a call's time-out measures the tool alone."""
    if tool.served and tool.served.route:
        return nullcontext(
            partial(operations.send, tool.served, config.openapi[tool.served.server])
        )
    if tool.served:
        from agentdesk.executors import mcp  # The MCP SDK takes a second to load.

        return mcp.executor(tool.served, config.mcp[tool.served.server], run_id)
    if tool.url:
        return nullcontext(partial(http.send, tool.method, tool.url))
    return _in_child("call", tool.python or "", code)


def why_unsendable(tool: Tool, arguments: JsonObject) -> str | None:
    """Say why arguments that fit the tool's schema make no request. Nothing is sent."""
    try:
        if tool.served and tool.served.route:
            operations.request_of(tool.served, arguments)
        elif tool.url:
            http.request_of(tool.method, tool.url, arguments)
    except ValueError as error:
        return str(error)
    return None


def consultation_executor(target: str, code: Code, method: str) -> AbstractContextManager[Executor]:
    """`target` is a tool's check, its preview or its sandbox."""
    if is_url(target):
        return nullcontext(partial(http.send, method, target))
    return _in_child("consult", target, code)


def validation_executor(target: str, code: Code) -> AbstractContextManager[Executor]:
    """The executor tries arguments against the function's annotations, without calling it."""
    return _in_child("validate", target, code)


def close_spare() -> None:
    children.close_spare()


@contextmanager
def _in_child(do: str, target: str, code: Code) -> Iterator[Executor]:
    about = {"target": target, "code": code.files.get(target, {})}
    with children.borrow(code.version) as child:
        if target not in child.loaded:
            loading = child.ask({"do": "load"} | about, children.LOAD_TIMEOUT_S)
            if (failure := loading.failure) and failure.type != ErrorType.GATE_ERROR:
                loading = outcome.unreachable(f"Could not load {target}. {failure.message}")
            if failure:
                yield lambda _: loading
                return
            child.loaded.add(target)
        yield partial(_order, child, {"do": do} | about)


def _order(child: children.Child, order: JsonObject, invocation: Invocation) -> Outcome:
    given = {"context": invocation.context, "idempotency_key": invocation.call_id}
    order = order | {"arguments": invocation.arguments, "given": given}
    answer = child.ask(order, invocation.timeout_s)
    if answer.stack:  # The exception's message is content, so only the stack is logged.
        stack = answer.stack.rstrip()
        logger.warning("%s raised in %s:\n%s", order["target"], invocation.run_id, stack)
    return answer
