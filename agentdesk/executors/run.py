"""The only way to run a tool, a check or a preview. Only the gate may import it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from agentdesk.config import is_url
from agentdesk.executors import children, http, outcome
from agentdesk.executors.outcome import Invocation, Outcome

logger = logging.getLogger(__name__)

Executor = Callable[[Invocation], Outcome]


@contextmanager
def prepared(target: str, code_version: str) -> Iterator[Executor]:
    """Do the slow part first, so that a call's time-out measures the tool alone."""
    if is_url(target):
        yield partial(http.post, target)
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
