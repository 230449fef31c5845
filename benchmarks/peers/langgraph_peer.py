# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "langgraph==1.3.6",
#   "langchain-core==1.9.6",
#   "langgraph-checkpoint==4.4.2",
#   "langgraph-checkpoint-sqlite==3.1.2",
# ]
# ///
"""Time the standard job on LangGraph with its SQLite checkpointer. It prints one JSON object.

The risky tool pauses with `interrupt`, and every checkpoint is written before the next step.
"""

import json
import os
import random
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

PLAN = ["read", "risky"]


def model(state):
    if (turn := len(state["messages"]) // 2) == len(PLAN):
        return {"messages": [AIMessage("Done.")]}
    call = {"name": PLAN[turn], "args": {}, "id": f"call{turn}"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


def tools(state):
    (call,) = state["messages"][-1].tool_calls
    result = random.randbytes(512).hex()
    if call["name"] == "risky" and interrupt(call) == "approve":
        with Path("ledger").open("a") as ledger:
            print(time.time(), file=ledger)
        result = "executed"
    return {"messages": [ToolMessage(result, tool_call_id=call["id"])]}


def runs_per_s(graph, jobs, at_once):
    def job(_):
        thread = {"configurable": {"thread_id": uuid.uuid4().hex}}
        for given in ({"messages": [HumanMessage("Do the job.")]}, Command(resume="approve")):
            graph.invoke(given, thread, durability="sync")

    with ThreadPoolExecutor(at_once) as pool:
        began = time.perf_counter()
        list(pool.map(job, range(jobs)))
        return {"runs_per_s": round(jobs / (time.perf_counter() - began), 1)}


def main():
    os.environ["LANGSMITH_TRACING"] = "false"
    builder = StateGraph(MessagesState).add_node(model).add_node(tools)
    builder.add_edge(START, "model").add_edge("tools", "model")
    builder.add_conditional_edges(
        "model", lambda s: "tools" if s["messages"][-1].tool_calls else END
    )
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        with SqliteSaver.from_conn_string("db.sqlite") as saver:
            graph = builder.compile(checkpointer=saver)
            runs_per_s(graph, 1, 1)
            report = {
                "one_at_a_time": runs_per_s(graph, 200, 1),
                "together": runs_per_s(graph, 320, 32),
            }
        assert len(Path("ledger").read_text().split()) == 521
    print(json.dumps(report))


if __name__ == "__main__":
    main()
