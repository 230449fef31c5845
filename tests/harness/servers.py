"""Throwaway PostgreSQL and Redis servers on loopback."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.harness.basics import eventually, free_port, listening, program


class Servers:
    def __init__(self, postgres_port, redis_port):
        self._postgres = f"postgresql://postgres@127.0.0.1:{postgres_port}"
        self._redis = f"redis://127.0.0.1:{redis_port}"
        self._numbers = itertools.count(1)

    def new_environment(self, like=None):
        """The variables for an empty database and broker, or for a copy of the database `like`."""
        number = next(self._numbers)
        template = like["DATABASE_URL"].rpartition("/")[2] if like else "template0"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE desk{number} TEMPLATE {template}")
        return {
            "DATABASE_URL": f"{self._postgres}/desk{number}",
            "REDIS_URL": f"{self._redis}/{number}",
        }

    def connect(self):
        return psycopg.connect(f"{self._postgres}/postgres", autocommit=True)

    def ready(self):
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True


@contextmanager
def running_servers():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    initdb, postgres = (program(name, folders=debian) for name in ("initdb", "postgres"))
    redis = program("redis-server")
    owner = "nobody" if os.geteuid() == 0 else None  # PostgreSQL will not run as root
    with tempfile.TemporaryDirectory() as folder:
        if owner:
            shutil.chown(folder, owner)
        quietly = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        setup = [initdb, "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale"]
        subprocess.run([*setup, "--no-sync"], user=owner, check=True, **quietly)
        ports = free_port(), free_port()
        options = ["-D", "data", "-p", str(ports[0]), "-h", "127.0.0.1", "-k", folder, "-N", "300"]
        database = subprocess.Popen([postgres, *options], user=owner, **quietly)
        options = ["--port", str(ports[1]), "--bind", "127.0.0.1", "--databases", "500"]
        broker = subprocess.Popen([redis, *options, "--save", ""], **quietly)
        try:
            servers = Servers(*ports)
            eventually(lambda: servers.ready() and listening(ports[1]), "PostgreSQL and Redis")
            yield servers
        finally:
            for process in (database, broker):
                process.send_signal(signal.SIGINT)
                process.wait()
