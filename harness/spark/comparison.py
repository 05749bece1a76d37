"""Asks Weir the cases of a topic, and tells where its answers are not Spark's."""

import re
from collections.abc import Iterator

from harness.clients.partitions import Partitions
from harness.clients.sessions import Session
from harness.spark import cases
from harness.spark.cases import ERROR, UNTYPED, Case, Result, Topic
from harness.spark.engines import BROKEN, REFUSED, ask_weir, rounded
from harness.spark.printing import calendar_text

MONTHS = re.compile(r"(?<![\w-])(-?)(\d+)-(\d+)(?![\w-])")
# The type of an expression, or those of a query's columns.
KINDS = re.compile(r"^\(.*?\) |^\w+ ")


def comparable(answer: str) -> str:
    """Any error will do for another. Arrow's types of intervals have no units, so neither do these.

    Weir's clients get a variant as the text that Spark prints for it.
    """
    if answer.startswith((ERROR, UNTYPED, REFUSED)):
        return ERROR
    answer = KINDS.sub(lambda it: re.sub(r"\bvariant\b", "string", it[0]), answer)
    if re.search(r"\binterval (year|month)", answer):
        answer = MONTHS.sub(
            lambda it: calendar_text(int(it[1] + "1") * (int(it[2]) * 12 + int(it[3])), 0, 0), answer
        )
    answer = re.sub(r"\binterval (year|month)( to month)?", "interval", answer)
    answer = re.sub(r"\binterval (day|hour|minute|second)( to \w+)?", "duration", answer)
    return rounded(answer, answer)


def differences(db: Session, partitions: Partitions, topic: Topic) -> Iterator[tuple[Case, str, str]]:
    """Each case with Weir's answer and Spark's, first over constants and then over columns."""

    def run(sql: str) -> Result:
        return ask_weir(db.connection, sql)

    partitions.apply(topic.name, db.connection)
    columns = cases.input_columns(topic.cases)
    db.query(f"SET TIME ZONE '{topic.zone}'")
    storable = [each for each in columns if not isinstance(run(f"SELECT {each}"), str)]
    db.query(f"CREATE TABLE inputs AS {cases.inputs_query({each: columns[each] for each in storable})}")
    db.query(f"CREATE TABLE sales AS {cases.SALES}")
    forms = [(topic.cases, None), ([case for case in topic.cases if case.inputs], columns)]
    for expected, (chosen, names) in zip(topic.read_answers(), forms, strict=True):
        for case, answer in cases.ask(run, chosen, names, cases.failing_in(expected)).items():
            if answer.startswith(BROKEN) or comparable(answer) != comparable(expected[case]):
                yield case, answer, expected[case]
