import os
import subprocess
from datetime import date
from pathlib import Path


def may_refund(amount, context):
    if amount > context.get("limit", 4000):
        return f"The limit is {context.get('limit', 4000)}."
    return None


def echo(context, idempotency_key, day: date | None = None, value: object = None):
    """Say back what was given."""
    print("Printing must not disturb the answer.")
    weekday = day and day.isoweekday()
    return {"context": context, "key": idempotency_key, "weekday": weekday, "value": value}


def explode():
    raise RuntimeError(f"The password {os.environ['TOOL_CREDENTIAL']} was refused.")


def runaway(marker: str):
    """Takes effect, starts a child, and then never lets go of the interpreter."""
    child = subprocess.Popen(["sleep", "600"])
    with Path(marker).open("a") as file:
        print(os.getpid(), child.pid, file=file)
    sum(range(10**15))


def wire():
    """As an HTTP client does, it wraps the socket's exception in its own."""
    raise OSError("The bank did not answer.") from TimeoutError()


def pay(amount: int):
    with Path("ledger").open("a") as ledger:
        print(amount, file=ledger)
