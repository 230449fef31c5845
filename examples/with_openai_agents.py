"""An OpenAI Agents SDK agent, with its `refund` behind the gate. See `docs/integrations.md`."""

import sys

from agents import Agent, Runner, function_tool

from agentdesk.client import Desk

desk = Desk()


# The model hears why a call was refused, and of any edit, whatever type the result has.
@function_tool
@desk.gated(on_refusal=str, on_edit=lambda result, note: f"{result}\n\n{note}")
async def refund(order: str, amount: float) -> str:
    """Refund an order. This moves money."""
    return f"Refunded {amount} for {order}."


agent = Agent("Support", model="gpt-4.1-mini", tools=[refund])
request = sys.argv[1]
with desk.session(messages=[{"role": "user", "content": request}]):
    print(Runner.run_sync(agent, request).final_output)
