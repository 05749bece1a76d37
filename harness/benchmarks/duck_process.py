"""Answer pickled SQL from standard input with DuckDB, so that another environment's version can race."""

import pickle
import sys
from contextlib import suppress

import duckdb

from harness.benchmarks.measure import timed

if __name__ == "__main__":
    connection = duckdb.connect()
    with suppress(EOFError):
        while True:
            sql = pickle.load(sys.stdin.buffer)
            try:
                reply: object = timed(lambda text: connection.execute(text).to_arrow_table(), sql)
            except duckdb.Error as error:
                reply = str(error)
            pickle.dump(reply, sys.stdout.buffer)
            sys.stdout.buffer.flush()
