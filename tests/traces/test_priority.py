"""The line in front of the database."""

import threading

from tests.harness.basics import eventually
from traces import priority
from traces.priority import Line, Priority


def order_of(arrivals):
    line, served, threads = Line(1), [], []
    assert line.enter(1)

    def wait(name, rank):
        with priority.of(rank):
            assert line.enter(30)
        served.append(name)
        line.leave()

    for number, arrival in enumerate(arrivals, 1):
        threads.append(thread := threading.Thread(target=wait, args=arrival))
        thread.start()
        eventually(lambda number=number: len(vars(line)["_waiting"]) == number)
    line.leave()
    for thread in threads:
        thread.join()
    return "".join(served)


def test_the_gate_goes_first_bulk_last_and_equals_in_order():
    ranks = [Priority.BULK, Priority.USUAL, Priority.USUAL, Priority.GATE, Priority.GATE]
    assert order_of(list(zip("abcde", ranks, strict=True))) == "debca"


def test_reserved_places_are_the_gates_and_one_who_gives_up_takes_none():
    line = Line(2, reserved=1)
    assert (line.enter(1), line.enter(0.01)) == (True, False)
    with priority.of(Priority.GATE):
        assert (line.enter(1), line.enter(0.01)) == (True, False)
        line.leave()
        assert line.enter(0)
