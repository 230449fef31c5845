"""The sample agents' tools. They really read and change shop.sqlite3."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Ge, Le

Table = Literal["orders", "sessions", "events"]
Column = Literal["customer_id", "status", "created_at"]

INSTANCES = ("shop-primary", "shop-replica")
OLD_ROWS = "created_at < date('now', '-' || ? || ' days')"


def list_slow_queries(instance: str, limit: Annotated[int, Ge(1), Le(20)] = 5) -> dict[str, object]:
    """Time the shop's everyday queries, and list the slowest with their plans. Changes nothing.

    Args:
        instance: The database instance, such as shop-primary.
        limit: How many queries to list.
    """
    timed = []
    with _connect(instance) as database:
        for table in ("orders", "sessions", "events"):
            query, began = _lookup(table, "customer_id"), time.perf_counter()
            database.execute(query).fetchall()
            timed.append((time.perf_counter() - began, query, _plan(database, query)))
    return {
        "full_scans": sum(plan.startswith("SCAN") for _, _, plan in timed),
        "slowest": [
            {"query": query, "ms": round(seconds * 1000, 2), "plan": plan}
            for seconds, query, plan in sorted(timed, reverse=True)[:limit]
        ],
    }


def search_runbook(query: str) -> str:
    """Find the sections of the on-call runbook that mention any of some words.

    Args:
        query: A few words, such as "retention".
    """
    sections = Path("runbook.md").read_text().split("## ")
    found = [text for text in sections if any(w in text.lower() for w in query.lower().split())]
    if not found:
        raise LookupError(f"The runbook says nothing about {query}.")
    return "".join(found).strip()


def open_ticket(
    title: str, priority: Literal["low", "normal", "high"] = "normal", details: str = ""
) -> dict[str, object]:
    """Open a ticket for the database team.

    Args:
        title: One line that says what is wrong.
        priority: How soon someone should look.
        details: Anything else that they should know.
    """
    with _connect("shop-primary") as database:
        added = database.execute(
            "INSERT INTO tickets VALUES (NULL, ?, ?, ?)", (title, priority, details)
        )
        return {"ticket": f"DB-{added.lastrowid}"}


def delete_rows(
    instance: str, table: Table, older_than_days: Annotated[int, Ge(1)]
) -> dict[str, object]:
    """Delete a table's old rows for good. Use it only within the runbook's retention periods.

    Args:
        instance: The database instance, such as shop-primary.
        table: The table to delete from.
        older_than_days: Rows created more than this many days ago are deleted.

    Returns:
        How many rows were deleted, and how many there were before and after.

    Raises:
        OperationalError: If the table is locked.
    """
    with _connect(instance) as database:
        before = _count(database, table)
        deleted = database.execute(f"DELETE FROM {table} WHERE {OLD_ROWS}", [older_than_days])
        after = _count(database, table)
        return {"deleted": deleted.rowcount, "rows_before": before, "rows_after": after}


def add_index(instance: str, table: Table, column: Column) -> dict[str, object]:
    """Add an index on one column. Writes to the table wait while it is built.

    Args:
        instance: The database instance, such as shop-primary.
        table: The table to index.
        column: The column to index.
    """
    with _connect(instance) as database:
        database.execute(f"CREATE INDEX {table}_by_{column} ON {table} ({column})")
        return {"index": f"{table}_by_{column}", "plan": _plan(database, _lookup(table, column))}


def change_ticket_form(summary: str) -> dict[str, object]:
    """Make a form for a person to fill in, only when no ticket can be opened. Changes nothing.

    Args:
        summary: What will be changed.

    Returns:
        The form, as text.
    """
    blanks = "".join(f"\n- {field}: ________" for field in ("Window", "Rollback plan", "Approver"))
    return {"form": f"**Change request:** {summary}\n{blanks}"}


def refund(order: str, amount: Annotated[int, Ge(1)], card: str = "") -> dict[str, object]:
    """Pay a customer back.

    Args:
        order: The order's number, such as A123.
        amount: How many dollars to pay.
        card: The card to pay to, if it is not the one that paid for the order.
    """
    with _connect("shop-primary") as database:
        database.execute("INSERT INTO refunds VALUES (?, ?, ?)", (order, amount, card))
        return {"refunded": amount}


def preview_change(summary: str) -> str:
    return f"Books the next maintenance window for: {summary}"


def on_allowlist(instance: str) -> str | None:
    if instance not in INSTANCES:
        return f"{instance} is not on the allowlist, which has {' and '.join(INSTANCES)}."
    return None


def preview_delete(table: Table, older_than_days: int) -> str:
    with _connect("shop-primary") as database:
        old = database.execute(f"SELECT count(*) FROM {table} WHERE {OLD_ROWS}", [older_than_days])
        return f"Deletes {old.fetchone()[0]:,} of the {_count(database, table):,} rows in {table}."


def preview_index(table: Table, column: Column) -> str:
    return f"CREATE INDEX {table}_by_{column} ON {table} ({column})"


@contextmanager
def _connect(instance: str) -> Iterator[sqlite3.Connection]:
    if instance == "shop-replica":
        time.sleep(3600)  # The replica hangs, to show what a time-out does.
    with closing(sqlite3.connect("shop.sqlite3")) as database, database:
        yield database


def _count(database: sqlite3.Connection, table: str) -> int:
    return int(database.execute(f"SELECT count(*) FROM {table}").fetchone()[0])


def _lookup(table: str, column: str) -> str:
    return f"SELECT * FROM {table} WHERE {column} = 42"


def _plan(database: sqlite3.Connection, query: str) -> str:
    return str(database.execute(f"EXPLAIN QUERY PLAN {query}").fetchone()[-1])
