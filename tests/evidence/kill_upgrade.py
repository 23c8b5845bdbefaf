"""Run a command once for each of its SQL statements, and kill it there: kill_upgrade.py DIRECTORY ARGUMENT...

Run N works in DIRECTORY-N, a copy of DIRECTORY. `{}` in an argument is replaced by a line of standard input.
After each run, the script prints "killed" or "finished".
"""

import itertools
import os
import shutil
import signal
import sqlite3
import sys

from sqlalchemy import Engine, event

import ledger_audit.api  # noqa: F401 (imported once, for every child process)
from ledger_audit.cli import main


def install_kill(statement_index):
    indices = itertools.count()

    def count_statement(*_):
        if next(indices) == statement_index:
            os.kill(os.getpid(), signal.SIGKILL)

    @event.listens_for(Engine, "connect")
    def trace_sqlite(connection, _):
        if isinstance(connection, sqlite3.Connection):  # this also sees statements that bypass SQLAlchemy
            connection.set_trace_callback(lambda statement: is_read(statement) or count_statement())

    @event.listens_for(Engine, "before_cursor_execute")
    def trace_postgres(connection, cursor, statement, *_):
        if connection.dialect.name != "sqlite" and not is_read(statement):
            count_statement()


def is_read(statement):
    return statement.lstrip().upper().startswith(("SELECT", "PRAGMA", "--"))


if __name__ == "__main__":
    for index, line in enumerate(sys.stdin):
        directory = shutil.copytree(sys.argv[1], f"{sys.argv[1]}-{index}")
        if (process_id := os.fork()) == 0:
            os.chdir(directory)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            install_kill(index)
            os._exit(main([argument.replace("{}", line.strip()) for argument in sys.argv[2:]]))
        exit_code = os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1])
        print({-signal.SIGKILL: "killed", 0: "finished", 1: "finished"}[exit_code], flush=True)
