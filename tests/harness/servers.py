"""Throwaway PostgreSQL and Redis servers on loopback."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from tests.harness.basics import eventually, free_port, listening, program


class Servers:
    def __init__(self, folder):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        initdb, postgres = (program(name, folders=debian) for name in ("initdb", "postgres"))
        owner = "nobody" if os.geteuid() == 0 else None  # PostgreSQL will not run as root
        if owner:
            shutil.chown(folder, owner)
        self._options = {
            "cwd": folder,
            "user": owner,
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.DEVNULL,
        }
        setup = [initdb, "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale"]
        subprocess.run([*setup, "--no-sync"], check=True, **self._options)
        self._ports = {"postgres": free_port(), "redis": free_port()}
        database, broker = map(str, self._ports.values())
        self._commands = {
            "postgres": [
                postgres,
                "-D",
                "data",
                "-p",
                database,
                "-h",
                "127.0.0.1",
                "-k",
                folder,
                "-N",
                "300",
            ],
            "redis": [
                program("redis-server"),
                "--port",
                broker,
                "--bind",
                "127.0.0.1",
                "--databases",
                "500",
                "--save",
                "",
            ],
        }
        self._postgres = f"postgresql://postgres@127.0.0.1:{database}"
        self._redis = f"redis://127.0.0.1:{broker}"
        self._numbers, self.processes = itertools.count(1), {}

    def start(self, name):
        self.processes[name] = subprocess.Popen(self._commands[name], **self._options)
        eventually(self.ready if name == "postgres" else lambda: listening(self._ports[name]), name)

    def stop(self, name, how=signal.SIGINT):
        process = self.processes.pop(name)
        process.send_signal(how)
        process.wait()

    @contextmanager
    def frozen(self, name):
        """Its sockets stay open, and nothing answers on them."""
        (server := psutil.Process(self.processes[name].pid)).suspend()
        family = [server, *server.children()]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        try:
            yield
        finally:
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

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
    with tempfile.TemporaryDirectory() as folder:
        servers = Servers(folder)
        try:
            servers.start("postgres")
            servers.start("redis")
            yield servers
        finally:
            for name in list(servers.processes):
                servers.stop(name)
