"""A LangGraph agent, with its `refund` behind the gate. See `docs/integrations.md`."""

import sys

from langchain.agents import create_agent
from langchain.agents.middleware import ToolErrorMiddleware

from agentdesk.client import Desk, Refused

desk = Desk()


# The model hears of any edit, whatever type the result has.
@desk.gated(on_edit=lambda result, note: f"{result}\n\n{note}")
def refund(order: str, amount: float) -> str:
    """Refund an order. This moves money."""
    return f"Refunded {amount} for {order}."


# A refusal is a failed call, whose reason the model hears.
refusals = ToolErrorMiddleware(lambda error, _: str(error) if isinstance(error, Refused) else None)
graph = create_agent("openai:gpt-4.1-mini", tools=[refund], middleware=[refusals])
request = sys.argv[1]
with desk.session(messages=[{"role": "user", "content": request}]):
    print(graph.invoke({"messages": [request]})["messages"][-1].text)
