"""Writes `inspect_written.eval` and its JSON form. It needs `inspect-ai`; 0.3.299 was used."""

import gzip
import re
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import EvalLog, write_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, system_message, use_tools
from inspect_ai.tool import ToolError, tool

HERE = Path(__file__).resolve().parent


@tool
def refund():
    async def execute(order: str):
        """Refund an order.

        Args:
            order: The order's number.
        """
        if order == "B18":
            raise ToolError("The till is closed.")
        return "refunded " * 20

    return execute


def reply(messages, *_):
    last = messages[-1]
    if last.text == "Refund order B19":
        raise RuntimeError("The model is down.")
    if last.role == "user":
        output = ModelOutput.for_tool_call("model", "refund", {"order": last.text[-3:]})
    else:
        output = ModelOutput.from_content("model", "I could not." if last.error else "Refunded.")
    output.usage = ModelUsage(
        input_tokens=100, output_tokens=10, input_tokens_cache_read=50, total_tokens=160
    )
    return output


with tempfile.TemporaryDirectory() as folder, chdir(folder):
    task = Task(
        [Sample(f"Refund order {order}", target="refunded") for order in ("B17", "B18", "B19")],
        solver=[system_message("You work in support."), use_tools(refund()), generate()],
        scorer=includes(),
        name="refunds",
    )
    model = get_model("mockllm/model", custom_outputs=reply)
    (log,) = eval(task, model, log_dir="logs", fail_on_error=False, display="none")
    # A traceback would name the folders of the machine that wrote the log.
    text = re.sub(r'("traceback(_ansi)?"):"([^"\\]|\\.)*"', r'\1:""', log.model_dump_json())
    log = EvalLog.model_validate_json(text)
    write_eval_log(log, "log.eval")
    write_eval_log(log, "log.json")
    shutil.copy("log.eval", HERE / "inspect_written.eval")
    (HERE / "inspect_written.json.gz").write_bytes(gzip.compress(Path("log.json").read_bytes()))
