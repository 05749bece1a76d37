"""What the tests in `integration-tests/` and the programs in `bench/` are built from.

Each package uses only those above it in this list.

- `network`: free ports, HTTP requests and the proxy.
- `servers`: Weir's processes and their credentials.
- `clients`: sessions, the shell on a terminal, and statements that are held midway.
- `storage`: MinIO and a mock of OneLake.
- `tables`: Delta tables, written and read without Weir.
- `unity`: a Unity Catalog server, a proxy before it, and another writer of its tables.
- `datasets`: fixed tables and the queries over them.
- `checks`: what a statement answered, opened, wrote or refused.
- `spark`: Apache Spark, live and as recorded answers.
- `drawn`: random tables, queries and statements.
- `turns`: the model of a table on which Spark and Weir take turns.
- `benchmarks`: engines, timing and reports.

The programs in `bench/` find this package through the link `bench/harness`.
"""
