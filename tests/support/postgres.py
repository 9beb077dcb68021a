"""A real Postgres server on loopback. `new_dsn()` gives an empty place in this process's one."""

import atexit
import functools
import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import pytest

PASSWORD = "correct-horse"
_schemas = itertools.count()


def _programs():
    on_path = [Path(found).resolve()] if (found := shutil.which("initdb")) else []
    for initdb in [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), *on_path]:
        if initdb.with_name("postgres").exists():
            return initdb.parent
    reason = "PostgreSQL's server programs (initdb, postgres) are not installed"
    return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


class Server:
    def __init__(self):
        self._programs = _programs()
        # Not under pytest's folder, which another user cannot enter.
        self._folder = Path(tempfile.mkdtemp(prefix="aisuite-nb-postgres-"))
        self._as_user = {"cwd": self._folder}
        (self._folder / "password").write_text(PASSWORD)
        if os.getuid() == 0:  # Postgres refuses to run as root
            user = pwd.getpwnam("nobody")
            self._as_user |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            for path in self._folder, self._folder / "password":
                os.chown(path, user.pw_uid, user.pw_gid)
        options = "-D data -U tester -A md5 --pwfile password -E UTF8 --no-locale --no-sync"
        command = [self._programs / "initdb", *options.split()]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._as_user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.dsn = f"postgres://tester:{PASSWORD}@127.0.0.1:{self.port}/postgres?sslmode=disable"
        self._process = None

    def start(self):
        if self._process:
            return
        options = f"-D data -h 127.0.0.1 -p {self.port} -F -c unix_socket_directories="
        command = [self._programs / "postgres", *options.split()]
        log = self._folder / "log"
        with log.open("ab") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output, **self._as_user)
        self._process = process
        while process.poll() is None:
            try:
                psycopg.connect(self.dsn).close()
                return
            except psycopg.OperationalError:
                time.sleep(0.02)
        raise RuntimeError(f"Postgres did not start:\n{log.read_text()}")

    def stop(self):
        """Without a clean shutdown, as in a crash."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
            self._process = None

    def remove(self):
        self.stop()
        shutil.rmtree(self._folder)


@functools.cache
def server():
    """Started on first use. A test that stops it starts it again."""
    started = Server()
    atexit.register(started.remove)
    started.start()
    return started


def new_dsn():
    schema = f"test_{next(_schemas)}"
    with psycopg.connect(server().dsn) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
    return f"{server().dsn}&options=-csearch_path%3D{schema}"
