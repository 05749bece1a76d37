"""Ask Apache Spark for the examples of each of its functions, and run them in Spark and in Weir.

It fails if Weir gives another value for one, or if under 95% of the functions in scope pass all of theirs.
"""

import argparse
import logging
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from pyspark.sql import SparkSession

from harness.clients.sessions import Session, session
from harness.servers.launch import deploy
from harness.spark.cases import ERROR, Result, show_table
from harness.spark.comparison import comparable
from harness.spark.engines import BROKEN, REFUSED, ZONE, ask_spark, ask_weir, newest_spark

LEAST_SHARE = 0.95
EXAMPLE = re.compile(r"(?ms)^\s*> (.*?);\s*$")
# Sketches, XML, Avro and Protobuf, geometry, collations, `TIME` and calls into Java.
OUT_OF_SCOPE = re.compile(
    r"(?i)sketch|approx_top_k|histogram|\b(hll|kll|theta|tuple|st)_|xml|xpath|avro|protobuf|collat"
    r"|\b(current_|local|make_|to_|try_to_)?time\b ?['(]|\btime_(diff|trunc|from|to)|\b(current_|local)time\b"
    r"|\bAS TIME\b|java_method|reflect"
)
# Only the types of their values can be compared.
VARYING = re.compile(
    r"\b(rand|randn|random|randstr|shuffle|uniform|uuid|version|now|curdate|localtimestamp|(current_|session_)?user"
    r"|current_(catalog|date|timestamp))\b|unix_timestamp\(\)|aes_encrypt(?!.*ECB)(?!.*unhex)"
    r"|mode\(col, false\)"
)
# Spark gives the elements in the order of a hash table.
UNORDERED = re.compile(r"collect_set|collect_union|(listagg|string_agg)\(DISTINCT col\) FROM")


def examples_of(spark: SparkSession, name: str) -> list[str]:
    """Those before the first that needs another setting."""
    text = "\n".join(row[0] for row in spark.sql(f"DESCRIBE FUNCTION EXTENDED `{name}`").collect())
    examples = []
    for sql in EXAMPLE.findall(text):
        if sql.upper().startswith("SET "):
            key, value = sql[4:].split("=", 1)
            if spark.conf.get(key.strip()) != value.strip():
                break
        elif not OUT_OF_SCOPE.search(sql):
            examples.append(sql)
    return examples


def shown(sql: str, result: Result) -> str:
    answer = comparable(show_table(result, is_ordered=False))
    if answer != ERROR and VARYING.search(sql):
        return answer.rsplit(") ", 1)[0]
    return "".join(sorted(answer)) if answer != ERROR and UNORDERED.search(sql) else answer


def verdict(spark: SparkSession, weir: Session, sql: str) -> str:
    found, expected = ask_weir(weir.connection, sql), ask_spark(spark, sql)
    if shown(sql, found) == shown(sql, expected) and not str(found).startswith(REFUSED):
        return "pass"
    print(f"{sql}\n  Weir  {str(found)[:200]}\n  Spark {str(expected)[:200]}")
    return "refuse" if isinstance(found, str) and not found.startswith(BROKEN) else "give another value"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weir", type=Path)
    binary, functions = parser.parse_args().weir, defaultdict(list)
    logging.disable()
    with (
        tempfile.TemporaryDirectory() as folder,
        newest_spark(Path(folder)) as spark,
        deploy(binary, Path(folder) / "lake") as server,
        session(server, {"spark.sql.ansi.doubleQuotedIdentifiers": "false"}) as weir,
    ):
        spark.conf.set(ZONE, "America/Los_Angeles")
        weir.query("SET TIME ZONE 'America/Los_Angeles'")
        for (name,) in spark.sql("SHOW FUNCTIONS").collect():
            if not OUT_OF_SCOPE.search(f"{name}(") and (examples := examples_of(spark, name)):
                functions[
                    min(
                        (verdict(spark, weir, sql) for sql in examples),
                        key=("give another value", "refuse", "pass").index,
                    )
                ].append(name)
        print(f"Of the functions of Spark {spark.version} in scope:")
    for outcome, names in functions.items():
        print(f"  {len(names)} {outcome}", *(names if outcome != "pass" else []))
    total = sum(map(len, functions.values()))
    sys.exit(bool(functions["give another value"]) or len(functions["pass"]) < LEAST_SHARE * total)


if __name__ == "__main__":
    main()
