"""Hold a statement between its snapshot and its commit, so that a race has one outcome.

A Linux lease on a file makes any other process that opens it wait until the lease is given up.
"""

import fcntl
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

from servers import query

WAIT_SECONDS = 30


@contextmanager
def leased(file):
    """Nobody can open `file` during the block. Yields a function that tells whether somebody waits to."""
    with file.open("rb") as lease:
        # The holder is told of an open by a signal. Unlike the default one, this one is ignored.
        fcntl.fcntl(lease, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(lease, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield lambda: fcntl.fcntl(lease, fcntl.F_GETLEASE) != fcntl.F_WRLCK


@contextmanager
def held(db, sql, file):
    """Run `sql`, and the block while `sql` waits to open `file`. Yields a future of its rows."""
    with ThreadPoolExecutor(1) as thread, leased(file) as is_wanted:
        statement = thread.submit(db.rows, sql)
        deadline = time.monotonic() + WAIT_SECONDS
        while not is_wanted():
            assert not statement.done(), f"it ended without opening {file}: {statement.result()}"
            assert time.monotonic() < deadline, f"it did not open {file}"
            time.sleep(0.005)
        yield statement


@contextmanager
def session_beside(db, deployment):
    """A session of another server on the tables of `db`, to race a held statement with."""
    with deployment.connect() as connection:
        query(connection, f"USE {db.schema}")
        yield replace(db, deployment=deployment, connection=connection)
