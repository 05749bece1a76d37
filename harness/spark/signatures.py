"""Calls of every signature of Weir's functions, with nulls and edge values.

The calls of a signature vary one argument at a time, and then all at once.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import TypeVar

from harness.spark.arguments import CONSTANTS, arguments_for, columns_for
from harness.spark.cases import Case, Topic
from harness.spark.registry import FAMILIES, Parameter, Signature, signatures

T = TypeVar("T")

# Only their types, and whether they are null, are the same each time.
VARYING = {"rand", "randn", "randstr", "shuffle", "uniform", "uuid", "version", "aes_encrypt"}
VARYING |= {
    "curdate",
    "current_catalog",
    "current_database",
    "current_timestamp",
    "current_user",
    "localtimestamp",
}
# What stands around the call of a function whose order or size would get in the way.
WRAPPERS = {
    "bitmap_and_agg": "md5({})",
    "bitmap_construct_agg": "md5({})",
    "bitmap_or_agg": "md5({})",
    "collect_set": "sort_array({})",
    "collect_union": "sort_array({})",
    "percentile_cont": "{} WITHIN GROUP (ORDER BY i)",
    "percentile_disc": "{} WITHIN GROUP (ORDER BY i DESC)",
}


def variations(choices: Sequence[Sequence[T]], is_whole: bool) -> Iterator[tuple[list[T], int]]:
    """One of each of `choices`, and the place that varies. Unless `is_whole`, only the last does."""
    usual = [each[0] for each in choices]
    yield usual, 0
    for at in range(len(choices))[0 if is_whole else -1 :]:
        for other in choices[at][1:]:
            yield [*usual[:at], other, *usual[at + 1 :]], at
    if is_whole and len(choices) > 1:
        for turn in range(1, max(map(len, choices))):
            yield [each[turn] if turn < len(each) else each[0] for each in choices], 0


def forms(signature: Signature) -> list[list[Parameter]]:
    """The parameters of a call with each number of arguments."""
    parameters = list(signature.parameters)
    least = sum(not each.is_optional for each in parameters)
    parameters += [each for each in parameters if each.repeats]
    step = 2 if any(each.name.endswith("OrValue") for each in parameters) else 1
    return [parameters[:count] for count in range(least, len(parameters) + 1) if count % step == 0]


def is_storable(value: str) -> bool:
    return not (value.isalpha() and value.isupper()) and "INTERVAL" not in value and "->" not in value


def scalar_calls(name: str, function: str, form: list[Parameter], is_whole: bool) -> Iterator[str]:
    for chosen, varied in variations([arguments_for(function, each) for each in form], is_whole):
        marked = (
            f"[[{it}]]" if at in (0, varied) and is_storable(it) else it for at, it in enumerate(chosen)
        )
        call = f"{name}({', '.join(marked)})"
        is_varying = function in VARYING or (function == "unix_timestamp" and not form)
        yield f"concat(typeof({call}), isnull({call}))" if is_varying else call


def row_calls(name: str, function: str, form: list[Parameter], is_whole: bool, over: str) -> Iterator[str]:
    """Queries over rows that are numbered by `i`."""
    choices = [
        [[it] for it in arguments_for(function, each)] if each.name in CONSTANTS else columns_for(each)
        for each in form
    ]
    for chosen, _ in variations(choices, is_whole):
        columns = {f"c{at}": it for at, it in enumerate(chosen) if form[at].name not in CONSTANTS}
        call = (
            f"{name}({', '.join(f'c{at}' if f'c{at}' in columns else it[0] for at, it in enumerate(chosen))})"
        )
        rows = ", ".join(f"({', '.join(row)})" for row in zip("11247", *columns.values(), strict=False))
        table = f"VALUES {rows} t({', '.join(['i', *columns])})"
        if function.startswith("grouping"):
            yield f"SELECT {call} FROM {table} GROUP BY ROLLUP ({', '.join(columns) or 'i'})"
        else:
            call += " WITHIN GROUP (ORDER BY i)" * (function == "mode" and not form)
            yield f"SELECT {WRAPPERS.get(function, '{}').format(call)}{over} FROM {table}"
            if not over and chosen == [each[0] for each in choices]:
                yield f"SELECT {WRAPPERS.get(function, '{}').format(call)} FROM {table} WHERE i < 0"


def calls_of(family: str, signature: Signature, form: list[Parameter], name: str) -> list[Case]:
    """A function's other names get only its ordinary call."""
    function, all_forms = signature.names[0], forms(signature)
    is_whole = form == all_forms[0] or (len(form) <= 3 and form == all_forms[1])
    if family in ("aggregates", "windows"):
        texts = row_calls(name, function, form, is_whole, " OVER (ORDER BY i)" * (family == "windows"))
    else:
        texts = scalar_calls(name, function, form, is_whole)
    if family == "generators":
        # Spark has those of variants only as tables.
        start = "SELECT * FROM" if function.startswith("variant_") else "SELECT"
        texts = (f"{start} {Case(text).sql()}" for text in texts)
    return list(map(Case, itertools.islice(texts, None if name == function else 1)))


def each_form(family: str) -> Iterator[tuple[Signature, list[Case]]]:
    """The calls for each name of each signature, with each number of arguments."""
    for signature in signatures(family):
        for form, name in itertools.product(forms(signature), signature.names):
            yield signature, calls_of(family, signature, form, name)


def signature_topics() -> list[Topic]:
    def cases_of(family: str) -> list[Case]:
        return list(dict.fromkeys(case for _, cases in each_form(family) for case in cases))

    return [Topic(f"signatures/{family}", "America/New_York", cases_of(family)) for family in FAMILIES]
