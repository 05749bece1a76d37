"""What a query read: the files as seen from outside, and the figures of `EXPLAIN ANALYZE`."""

import re

from opened_files import watch_opens


def answer_and_opens(db, sql, *tables):
    """The result of `sql`, then for each table the numbers of the files opened (see `logged_tables`)."""
    with watch_opens(db.folder / table for table in tables) as opened:
        answer = db.query(sql)
    return answer, *({int(file.stem) for file in opened if file.parent.name == table} for table in tables)


def lines_of(explained, kind):
    return [row["plan"] for row in explained.to_pylist() if row["plan_type"] == kind]


def scans_in(explained):
    """The table and the figures of each scan in a result of `EXPLAIN ANALYZE`."""
    return [
        (line.split(":")[0].split(".")[-1], {name: int(n) for name, n in re.findall(r"(\w+)=(\d+)", line)})
        for line in lines_of(explained, "scan")
    ]


def scan_of(db, sql, table):
    """The figures of the one scan of `table` in a run of `sql`."""
    [figures] = [it for name, it in scans_in(db.query(f"EXPLAIN ANALYZE {sql}")) if name == table]
    return figures


def recorded_scans(db, sql):
    """The rows of `system.scans` for the latest run of `sql`."""
    runs = db.query("SELECT query_id, sql FROM system.queries ORDER BY started_at DESC").to_pylist()
    latest = next(run["query_id"] for run in runs if run["sql"] == sql)
    return db.query(f"SELECT * FROM system.scans WHERE query_id = '{latest}'").to_pylist()
