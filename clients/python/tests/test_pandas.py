"""A frame keeps its values and types through `to_sql` and `read_sql_table`."""

import re
from datetime import date
from decimal import Decimal

import pandas as pd
from pandas.testing import assert_frame_equal
from weir_clients.sqlalchemy import frame_types

from harness.checkout import ROOT


def read(engine, **options):
    return pd.read_sql_table("t", engine, **options).sort_values("id", ignore_index=True)


def test_the_types_of_pandas_survive(engine, lake):
    moments = pd.to_datetime(["2024-02-29 23:30:00.123456", None, "1969-12-31 00:00:00.000001"])
    frame = pd.DataFrame(
        {
            "id": [-(2**63), 2**53 + 1, 2**63 - 1],
            "ratio": [0.1, float("nan"), 1.7e308],
            "ok": [True, False, True],
            "Free text": ["it's \\ ${x}", None, ""],
            "local": moments,
            "instant": moments.tz_localize("UTC"),
        }
    )
    assert frame.to_sql("t", engine, index=False) == 3
    assert list(lake.types("t").values()) == [
        "long",
        "double",
        "boolean",
        "string",
        "timestamp_ntz",
        "timestamp",
    ]
    assert lake.rows("t", "id, ratio") == [(-(2**63), 0.1), (2**53 + 1, None), (2**63 - 1, 1.7e308)]
    assert_frame_equal(read(engine), frame, check_exact=True)


def test_columns_of_objects_survive_with_frame_types(engine, lake):
    frame = pd.DataFrame(
        {
            "id": [1, 2],
            "amount": [Decimal("12345678901234567890.12"), None],
            "blob": [b"\xff\0", None],
            "tags": [["a", "b"], []],
            "day": [date(2024, 2, 29), None],
        }
    )
    frame.to_sql("t", engine, index=False, dtype=frame_types(frame))
    assert lake.rows("t") == list(frame.itertuples(index=False, name=None))
    found = read(engine, coerce_float=False)
    assert_frame_equal(found.drop(columns="day"), frame.drop(columns="day"))
    assert read(engine)["amount"].dtype == "float64"
    # pandas reads every date as a timestamp.
    assert found["day"][0] == pd.Timestamp(2024, 2, 29)


def test_big_integers_beside_nulls_and_a_zone_other_than_utc(engine, lake):
    at = pd.Timestamp("2024-07-01 12:00", tz="Europe/Oslo")
    frame = pd.DataFrame({"id": pd.array([None, 2**53 + 1], "Int64"), "at": [at, at], "none": [None, None]})
    frame.to_sql("t", engine, index=False)
    assert lake.rows("t") == [(None, at, None), (2**53 + 1, at, None)]
    assert read(engine, dtype_backend="numpy_nullable")["id"][0] == 2**53 + 1


def test_replacing_appending_and_the_index(engine, lake):
    frame = pd.DataFrame({"n": [0.1, 0.2]}, index=pd.Index([1, 2], name="id"))
    frame.to_sql("t", engine)
    (frame * 2).to_sql("t", engine, if_exists="replace")
    frame.to_sql("t", engine, if_exists="append", method="multi", chunksize=1)
    assert lake.rows("t") == [(1, 0.1), (1, 0.2), (2, 0.2), (2, 0.4)]
    found = pd.read_sql("SELECT max(n) AS n FROM t WHERE id = ?", engine, params=(2,))
    assert found["n"].tolist() == [0.4]


def test_the_example_of_the_manual_runs(lake, capsys):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/sqlalchemy.md").read_text(), re.DOTALL)
    assert "127.0.0.1:50051/default" in example
    exec(example.replace("127.0.0.1:50051/default", f"{lake.cluster.address}/{lake.schema}"), {})
    assert capsys.readouterr().out.split() == ["id", "level", "0", "2", "1.7", "1", "3", "2.2"]
