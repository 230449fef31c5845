"""A Pydantic AI agent with all of its tools behind the gate. See `docs/frameworks.md`.

python with_pydantic_ai.py THREAD "Refund 25 for order A1."   # It pauses, and the process ends.
python with_pydantic_ai.py THREAD                             # It goes on, once people decide.
"""

import sys
from pathlib import Path

from pydantic_ai import Agent, DeferredToolRequests, ModelMessagesTypeAdapter

from agentdesk.client import Desk
from agentdesk.client.pydantic_ai import Gate, deferred_results


def refund(order: str, amount: float) -> str:
    """Refund an order. This moves money."""
    print(f"Refunding {amount} for {order}.")
    return f"Refunded {amount} for {order}."


agent = Agent(
    "openai-chat:gpt-4.1-mini",
    tools=[refund],
    capabilities=[Gate(Desk())],
    output_type=[str, DeferredToolRequests],
)
thread, *request = sys.argv[1:]
saved = Path(f"{thread}.json")
if request:
    result = agent.run_sync(request[0], conversation_id=thread)
else:
    history = ModelMessagesTypeAdapter.validate_json(saved.read_bytes())
    results = deferred_results(history)
    result = agent.run_sync(message_history=history, deferred_tool_results=results)
saved.write_bytes(result.all_messages_json())
print(result.output if isinstance(result.output, str) else "Waiting for a decision.")
