"""Fixtures that run a real PostgreSQL server in a temporary directory, on a free loopback port."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

PASSWORD = "pg-s3cret-7Qx"


class PostgresServer:
    """One cluster. `url` connects to its `postgres` database with a password."""

    def __init__(self, binary_directory, directory):
        self.binary_directory, self.directory = binary_directory, directory
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self.url = self.get_url("postgres")
        # PostgreSQL does not run as root.
        self.user = "nobody" if os.name == "posix" and os.geteuid() == 0 else None
        (directory / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(directory, self.user)
        options = ["-U", "tester", "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8", "--no-locale"]
        self._run_program("initdb", "--no-sync", *options)

    def _run_program(self, name, *arguments):
        command = [self.binary_directory / name, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.directory, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def get_url(self, database):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        """Return the URL of a new, empty database."""
        import psycopg

        name = f"test_{uuid.uuid4().hex[:12]}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.get_url(name)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories="
        self._run_program("pg_ctl", "start", "--wait", "-l", "server.log", "-o", options)

    def stop(self, mode="fast"):
        """Stop the server. The mode "immediate" simulates a crash."""
        self._run_program("pg_ctl", "stop", "--wait", "-m", mode)

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()


@contextmanager
def start_pgbouncer(server, database, *settings):
    """Yield the URL of `database` behind a PgBouncer with the configuration lines `settings`."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")):
        pytest.skip("PgBouncer is not installed")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    lines = ["[databases]", f"* = host=127.0.0.1 port={server.port} user=tester password={PASSWORD}", "[pgbouncer]"]
    lines += ["listen_addr = 127.0.0.1", f"listen_port = {port}", "unix_socket_dir =", "auth_type = any", *settings]
    (path := server.directory / "pgbouncer.ini").write_text("\n".join(lines))
    with subprocess.Popen([program, "-q", path], user=server.user) as process:
        try:
            while process.poll() is None:
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.02)
            yield f"postgresql://tester:{PASSWORD}@127.0.0.1:{port}/{database}"
        finally:
            process.kill()


def find_binary_directory():
    """Return the directory of `initdb`, which Debian keeps off the PATH, or None."""
    programs = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    return programs[0] and Path(programs[0]).parent


@pytest.fixture(scope="session")
def postgres_server():
    pytest.importorskip("psycopg")
    if not (binary_directory := find_binary_directory()):
        pytest.skip("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory(prefix="ledger-audit-postgres-") as directory:
        server = PostgresServer(binary_directory, Path(directory))
        server.start()
        yield server
        server.stop("immediate")


@pytest.fixture
def postgres_url(postgres_server):
    """The URL, with its password, of an empty database for one test."""
    return postgres_server.create_database()
