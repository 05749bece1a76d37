"""Every signature of the registry has answers from Spark, and Weir gives them, or says what it lacks."""

import re

import pytest

from harness.spark.cases import ERROR, UNTYPED, is_failure
from harness.spark.comparison import comparable, differences
from harness.spark.engines import BROKEN, REFUSED
from harness.spark.registry import FAMILIES, function_names
from harness.spark.signatures import each_form, signature_topics

TOPICS = dict(zip(FAMILIES, signature_topics(), strict=True))
MOST_REFUSED_SHARE = 0.04
CLASSES = {"ANY", "NUMBER", "INTEGER", "ROWS"}
# Calls that Weir fails, and for which Spark gives null or nonsense.
STRICTER = re.compile(
    r"""(?x)
    (decimal|ceil|floor|timestamp_seconds|to_char)\((double|1\.5E300)  # a number that the result cannot hold
    | approx_percentile.*9{38} | div\(9{38} | from_unixtime\(-?92233
    | uniform\(92233 | date_(add|sub)\(.*214748364
    | from_base32\('1!' | X'00FF62'.*'a\ b | 'a\ b.*X'00FF62'  # no base 32, and no UTF-8 where text is wanted
    | format_string.*(X'|map\(|array\(|struct\(|DATE|TIMESTAMP)  # Java's text for an object
    | nanvl\(.*'x'\) | trunc\('x' | NULL.*5000000000L  # a bad cast of an argument that Spark does not get to
    """
)
# Calls that Spark fails, and that have a value.
LENIENT = re.compile(
    r"""(?x)
    negative\(9{38} | schema_of_csv\('' | try_to_timestamp\(17 | concat\(typeof\(uniform\(9{38}
    | add_months\('x',\ CAST\(NULL  # a null makes a constant null before its other arguments are cast
    """
)
# Spark reads a null argument as 0, overflows the end of a part, and crashes on a null path.
SPARKS_FAULTS = re.compile(
    r"(element_at\(array\(3, 2, 2, 1\)|levenshtein\(.*,.*), (CAST\()?NULL|substr\(.*, -2147483648\)"
    r"|(try_)?variant_get\(.*, (NULL|CAST\(NULL AS STRING\))(, 'int')?\)$"
)
# The result is a DECIMAL(1,1), which holds only some draws. So without a seed, each engine fails by chance.
BY_CHANCE = re.compile(r"uniform\((-0\.5, 2|2, -0\.5)\)")
# `spark-sql` prints the time within a variant in UTC. Weir's clients get it in the session's zone.
ONE_INSTANT = ("18:05:09+00:00", "13:05:09-05:00")


def is_excused(sql, answer, expected):
    if answer.startswith(BROKEN):
        return False
    if BY_CHANCE.search(sql):
        return answer == "string decimal(1,1)false" or "too large" in answer
    if sql.startswith("to_variant_object") and ONE_INSTANT[0] in expected:
        return comparable(answer) == comparable(expected.replace(*ONE_INSTANT))
    if answer.startswith(ERROR):
        return bool(STRICTER.search(sql))
    return (
        expected.startswith(UNTYPED)
        or bool(SPARKS_FAULTS.match(sql))
        or (is_failure(expected) and bool(LENIENT.match(sql)))
    )


def test_the_binary_has_the_functions_that_are_declared(embedded):
    assert {name for (name,) in embedded.rows("SHOW SYSTEM FUNCTIONS")} == function_names()


@pytest.mark.parametrize("family", FAMILIES)
def test_each_signature_has_an_answer_of_its_declared_type(family):
    answers, _ = TOPICS[family].read_answers()
    for signature, calls in each_form(family):
        assert set(calls) <= set(answers), f"run: scripts/spark --new signatures/{family}"
        typed = [answers[call] for call in calls if not answers[call].startswith(UNTYPED)]
        assert typed, calls[0]
        kinds = tuple(signature.result.lower().split("|"))
        if (
            not CLASSES & set(signature.result.split("|"))
            and "typeof(" not in calls[0].text
            and "md5(" not in calls[0].text
        ):
            assert [
                it for it in typed if not is_failure(it) and not it.lstrip("(").startswith(kinds)
            ] == [], calls[0]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.timeout(900)
def test_calls_give_sparks_types_and_values(embedded, partitions, family):
    refused, wrong = set(), []
    for case, answer, expected in differences(embedded, partitions, TOPICS[family]):
        if answer.startswith(REFUSED):
            refused.add(case)
        elif not is_excused(case.sql(), answer, expected):
            wrong.append(f"{case.text}: {answer[:160]} where Spark gives {expected[:100]}")
    assert not wrong, "\n".join(dict.fromkeys(wrong))
    assert len(refused) <= MOST_REFUSED_SHARE * len(TOPICS[family].cases), refused
