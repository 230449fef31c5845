"""A LangGraph agent, with its `refund` behind the gate. See `docs/integrations.md`."""

import sys

from langchain.agents import create_agent

from agentdesk.client import Desk

desk = Desk()


@desk.gated(on_refusal=str)  # so that the model hears why, and can answer for itself
def refund(order: str, amount: float) -> str:
    """Refund an order. This moves money."""
    return f"Refunded {amount} for {order}."


graph = create_agent("openai:gpt-4.1-mini", tools=[refund])
request = sys.argv[1]
with desk.session(messages=[{"role": "user", "content": request}]):
    print(graph.invoke({"messages": [request]})["messages"][-1].text)
