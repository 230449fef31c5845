"""The only way to run a tool, a check or a preview. Only the gate may import it."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from agentdesk.config import Config, Tool, is_url
from agentdesk.executors import children, http, outcome
from agentdesk.executors.outcome import Executor, Invocation, Outcome

logger = logging.getLogger(__name__)


def prepared_tool(
    tool: Tool, config: Config, code_version: str
) -> AbstractContextManager[Executor]:
    if tool.served:
        from agentdesk.executors import mcp  # its SDK takes a second to load

        return mcp.prepared(tool.served, config.mcp[tool.served.server])
    return prepared(tool.python or tool.url or "", code_version, tool.method)


@contextmanager
def prepared(target: str, code_version: str, method: str = "POST") -> Iterator[Executor]:
    """Do the slow part first, so that a call's time-out measures the tool alone."""
    if is_url(target):
        yield partial(http.send, method, target)
        return
    with children.borrow(code_version) as child:
        if target not in child.loaded:
            failure = child.ask({"do": "load", "target": target}, children.LOAD_TIMEOUT_S).failure
            if failure:
                yield lambda _: outcome.unreachable(f"Could not load {target}. {failure.message}")
                return
            child.loaded.add(target)
        yield partial(_call, child, target)


def _call(child: children.Child, target: str, invocation: Invocation) -> Outcome:
    given = {"context": invocation.context, "idempotency_key": invocation.call_id}
    order = {"do": "call", "target": target, "arguments": invocation.arguments, "given": given}
    answer = child.ask(order, invocation.timeout_s)
    if answer.stack:  # the log says where; only the run holds what, which is content
        logger.warning("%s raised in %s:\n%s", target, invocation.run_id, answer.stack.rstrip())
    return answer
