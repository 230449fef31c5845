"""An OpenAI Agents SDK agent with all of its tools behind the gate. See `docs/frameworks.md`.

python with_openai_agents.py THREAD "Refund 25 for order A1."   # It pauses, and the process ends.
python with_openai_agents.py THREAD                             # It goes on, once people decide.
"""

import asyncio
import sys
from pathlib import Path

from agents import Runner, function_tool

from agentdesk.client import Desk
from agentdesk.client.openai_agents import GatedAgent


@function_tool
def refund(order: str, amount: float) -> str:
    """Refund an order. This moves money."""
    print(f"Refunding {amount} for {order}.")
    return f"Refunded {amount} for {order}."


async def main(thread: str, request: str = "") -> None:
    desk, saved = Desk(), Path(f"{thread}.json")
    agent = GatedAgent("Support", model="gpt-4.1-mini", tools=[refund], desk=desk)
    with desk.session(id=thread):
        result = await Runner.run(agent, request or await agent.restore(saved.read_text()))
    if result.interruptions:
        saved.write_text(result.to_state().to_string())
    print("Waiting for a decision." if result.interruptions else result.final_output)


asyncio.run(main(*sys.argv[1:]))
