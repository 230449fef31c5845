"""An OpenAI Agents SDK agent, with its `refund` behind the gate. See `docs/integrations.md`."""

import sys

from agents import Agent, RunContextWrapper, Runner, function_tool

from agentdesk.client import Desk, Refused

desk = Desk()


def explain(context: RunContextWrapper, error: Exception) -> str:
    """A refusal is a failed call, whose reason the model hears."""
    return str(error) if isinstance(error, Refused) else "The tool failed."


# The model hears of any edit, whatever type the result has.
@function_tool(failure_error_function=explain)
@desk.gated(on_edit=lambda result, note: f"{result}\n\n{note}")
async def refund(order: str, amount: float) -> str:
    """Refund an order. This moves money."""
    return f"Refunded {amount} for {order}."


agent = Agent("Support", model="gpt-4.1-mini", tools=[refund])
request = sys.argv[1]
with desk.session(messages=[{"role": "user", "content": request}]):
    print(Runner.run_sync(agent, request).final_output)
