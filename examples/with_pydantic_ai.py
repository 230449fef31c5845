"""A Pydantic AI agent, with its `refund` behind the gate. See `docs/integrations.md`."""

import sys

from pydantic_ai import Agent

from agentdesk.client import Desk

desk = Desk()


@desk.gated(on_refusal=str)  # so that the model hears why, and can answer for itself
def refund(order: str, amount: float) -> str:
    """Refund an order. This moves money."""
    return f"Refunded {amount} for {order}."


agent = Agent("openai-chat:gpt-4.1-mini", tools=[refund])
request = sys.argv[1]
with desk.session(messages=[{"role": "user", "content": request}]):
    print(agent.run_sync(request).output)
