"""Long polls on the /calls routes."""

import socket
from contextlib import ExitStack

from tests.harness.elsewhere import submit


def test_waiting_clients_hold_no_database_connection(open_desk):
    with open_desk("postgres") as desk, ExitStack() as stack:
        made, run = submit(
            desk.edit_settings("[server]", "[server]\nrequests_per_s = 9999").start(), "wire"
        )
        asking = (
            f"GET /api/v1/calls/{made['id']}?wait=60&status=pending HTTP/1.1\r\nHost: localhost\r\n"
        )
        clients = [
            stack.enter_context(socket.create_connection(("127.0.0.1", desk.port)))
            for _ in range(500)
        ]
        for client in clients:
            client.sendall(f"{asking}Authorization: Bearer {desk.tokens['agent']}\r\n\r\n".encode())
        assert "wire" in desk.page("/approvals/")
        ((connections,),) = desk.sql(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
        )
        assert connections <= 2 * 12 + 1  # the pools of the server and the worker
        desk.decide(run.pending()[0], "reject")
        assert all(client.recv(20).startswith(b"HTTP/1.1 200") for client in clients)
