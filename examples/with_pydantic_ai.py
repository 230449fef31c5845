"""A Pydantic AI agent, with its `refund` behind the gate. See `docs/integrations.md`."""

import sys

from pydantic_ai import Agent, ToolFailed

from agentdesk.client import Desk, Refused

desk = Desk()


def fail(refusal: Refused) -> None:
    """A refusal is a failed call, whose reason the model hears."""
    raise ToolFailed(str(refusal))


# The model hears of any edit, whatever type the result has.
@desk.gated(on_refusal=fail, on_edit=lambda result, note: f"{result}\n\n{note}")
def refund(order: str, amount: float) -> str:
    """Refund an order. This moves money."""
    return f"Refunded {amount} for {order}."


agent = Agent("openai-chat:gpt-4.1-mini", tools=[refund])
request = sys.argv[1]
with desk.session(messages=[{"role": "user", "content": request}]):
    print(agent.run_sync(request).output)
