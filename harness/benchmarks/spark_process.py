"""Delta on Spark as a peer. These functions run in a process of their own.

One Python process cannot hold both a JVM's session and the Spark Connect session that Sail needs.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from threading import Timer

import pyarrow as pa
from pyspark.sql import SparkSession

from harness.benchmarks.measure import cores, timed
from harness.spark.delta import JARS, delta_settings
from harness.spark.local import local_spark


def start(folder: Path, locations: Mapping[str, str]) -> tuple[str, int]:
    """Start Spark on every core, with a view of each table. Return its label and the id of its JVM."""
    settings = delta_settings() | {
        "spark.master": f"local[{cores()}]",
        "spark.driver.memory": "6g",
        # The defaults of 50 and 200 suit a cluster, and cost one machine a task each.
        "spark.databricks.delta.snapshotPartitions": str(cores()),
        "spark.sql.shuffle.partitions": str(2 * cores()),
        # TPC-DS has aliases in double quotes.
        "spark.sql.ansi.doubleQuotedIdentifiers": "true",
    }
    # Sail's client leaves this behind, and Spark would then start no JVM.
    os.environ.pop("SPARK_CONNECT_MODE_ENABLED", None)
    spark = local_spark(folder, settings)
    for name, location in locations.items():
        spark.read.format("delta").load(location).createOrReplaceTempView(name)
    # One query loads the JVM's classes and each table's log.
    samples = " UNION ALL ".join(f"(SELECT hash(*) % 7 AS n FROM {name} LIMIT 1000)" for name in locations)
    spark.sql(f"SELECT n, count(*) FROM ({samples}) JOIN range(7) ON n = id GROUP BY n ORDER BY n").toArrow()
    delta = max(JARS.glob("delta-spark*.jar")).stem.rpartition("-")[2]
    return f"Delta {delta} on Spark {spark.version}", spark.sparkContext._gateway.proc.pid


def ask(sql: str, timeout_seconds: float) -> tuple[pa.Table, float]:
    spark = SparkSession.active()
    alarm = Timer(timeout_seconds, spark.sparkContext.cancelAllJobs)
    alarm.start()
    try:
        return timed(lambda: spark.sql(sql).toArrow())
    except Exception as error:
        # Spark's errors hold objects of the JVM, which cannot be pickled.
        raise RuntimeError(str(error)) from None
    finally:
        alarm.cancel()


def stop() -> None:
    if spark := SparkSession.getActiveSession():
        spark.stop()
