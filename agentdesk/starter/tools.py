"""The agent's tools. Each runs in a process of its own, with this folder as its directory."""

from pathlib import Path

PAID = {"A123": 80.0, "B456": 640.0}


def lookup_order(order: str) -> dict[str, object]:
    """Look up what was paid for an order.

    Args:
        order: The order's id, such as A123.
    """
    if order not in PAID:
        raise LookupError(f"There is no order {order}.")
    return {"order": order, "paid": PAID[order]}


def refund(order: str, amount: float) -> dict[str, object]:
    """Refund part or all of an order. This moves money.

    Args:
        order: The order's id, such as A123.
        amount: How much to refund, in dollars.
    """
    with Path("refunds.log").open("a") as log:
        print(f"{order} {amount:.2f}", file=log)
    return {"order": order, "refunded": f"{amount:.2f}"}


def may_refund(order: str, amount: float) -> str | None:
    """Return a reason to refuse the call, or None to let it go on to approval."""
    if not 0 < amount <= PAID.get(order, 0):
        return f"The amount must be above 0, and at most the {PAID.get(order, 0)} that was paid."
    return None
