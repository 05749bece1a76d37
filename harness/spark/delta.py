"""Delta Lake on a real Spark."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pyspark.sql import SparkSession

from harness.checkout import TARGET
from harness.clients.sessions import Row
from harness.spark.local import local_spark

JARS = TARGET / "delta-jars"
JVM_FLAGS = [
    "-XX:+UseSerialGC",
    "-XX:+UseTransparentHugePages",
    "-XX:ReservedCodeCacheSize=400m",
    "-XX:MetaspaceSize=512m",
    "-Xms2g",
    "-Xmn768m",
    # Spark takes a stack trace for each RDD that it makes.
    "-XX:MaxJavaStackTraceDepth=16",
]
# The optimizing compiler takes minutes of its own, and then nearly halves the time of a job.
SHORT_RUN_FLAGS = ["-XX:TieredStopAtLevel=1"]
LONG_RUN_FLAGS = ["-XX:MaxInlineLevel=6", "-XX:InlineSmallCode=1000", "-XX:FreqInlineSize=100"]
# Every job here has a few rows, so what counts is the time that it takes to plan and start one.
SMALL_JOBS = {
    "spark.broadcast.compress": "false",
    "spark.databricks.delta.allFilesInCrc.verificationMode.forceOnNonUTC.enabled": "false",
    "spark.databricks.delta.snapshotCache.storageLevel": "MEMORY_ONLY",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.driver.memory": "2g",
    "spark.shuffle.checksum.enabled": "false",
    "spark.shuffle.compress": "false",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.codegen.cache.maxEntries": "1000",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.dataFrameQueryContext.enabled": "false",
    "spark.sql.lightweightPlanChangeValidation": "false",
    "spark.sql.maxPlanStringLength": "0",
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "1",
    "spark.sql.subexpressionElimination.enabled": "false",
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.ui.retainedExecutions": "10",
    "spark.ui.retainedJobs": "10",
    "spark.ui.retainedStages": "10",
}


class Spark:
    """Tables are named by their folders, as `at` spells them."""

    def __init__(self, session: SparkSession) -> None:
        self.session = session

    def rows(self, sql: str) -> list[Row]:
        return [tuple(row) for row in self.session.sql(sql).collect()]

    def value(self, sql: str) -> object:
        [(value,)] = self.rows(sql)
        return value

    @contextmanager
    def setting(self, settings: Mapping[str, str]) -> Iterator[None]:
        """Apply `settings` within the block."""
        conf = self.session.conf
        before = {name: conf.get(name, None) for name in settings}
        try:
            for name, value in settings.items():
                conf.set(name, value)
            yield
        finally:
            for name, value in before.items():
                conf.unset(name) if value is None else conf.set(name, value)

    def checkpoint(self, table: Path) -> None:
        log = self.session._jvm.org.apache.spark.sql.delta.DeltaLog.forTable(
            self.session._jsparkSession, str(table)
        )
        self.rows(f"DESCRIBE DETAIL {at(table)}")
        log.checkpoint()


def at(table: Path) -> str:
    """The name of the table in a folder, in both engines."""
    return f"delta.`{table}`"


def delta_settings() -> dict[str, str]:
    """What makes a Spark read and write Delta tables."""
    jars = sorted(JARS.glob("*.jar"))
    assert jars, f"{JARS} has no jars: scripts/test installs them"
    return {
        "spark.driver.extraClassPath": ":".join(map(str, jars)),
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.session.timeZone": "UTC",
    }


@contextmanager
def delta_spark(folder: Path, is_long_run: bool = False) -> Iterator[Spark]:
    # The JVM spells file names in the encoding of its locale, and a partition's folder may have any letter.
    os.environ.update(LC_ALL="C.UTF-8", PYSPARK_PYTHON=sys.executable)
    flags = JVM_FLAGS + (LONG_RUN_FLAGS if is_long_run else SHORT_RUN_FLAGS)
    settings = SMALL_JOBS | delta_settings() | {"spark.driver.extraJavaOptions": " ".join(flags)}
    session = local_spark(folder, settings)
    # Each job would compress and send Hadoop's thousand settings, which are all at their defaults.
    session._jsc.hadoopConfiguration().clear()
    try:
        yield Spark(session)
    finally:
        session.stop()
