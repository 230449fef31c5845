"""A LangGraph agent with all of its tools behind the gate. See `docs/frameworks.md`.

python with_langgraph.py THREAD "Refund 25 for order A1."   # It pauses, and the process ends.
python with_langgraph.py THREAD                             # It goes on, once people decide.
"""

import sys

from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver

from agentdesk.client import Desk
from agentdesk.client.langgraph import Gate


def refund(order: str, amount: float) -> str:
    """Refund an order. This moves money."""
    print(f"Refunding {amount} for {order}.")
    return f"Refunded {amount} for {order}."


thread, *request = sys.argv[1:]
with SqliteSaver.from_conn_string("threads.db") as saver:
    graph = create_agent(
        "openai:gpt-4.1-mini", [refund], middleware=[Gate(Desk())], checkpointer=saver
    )
    config = {"configurable": {"thread_id": thread}}
    state = graph.invoke({"messages": request} if request else None, config)
print("Waiting for a decision." if "__interrupt__" in state else state["messages"][-1].text)
