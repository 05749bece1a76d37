"""The types that a prepared statement declares for its parameters. JDBC can send no others."""

import pyarrow as pa
import pytest

INT, LONG, TEXT, DAY, FLAG = pa.int32(), pa.int64(), pa.string(), pa.date32(), pa.bool_()
MOMENT, PRICE = pa.timestamp("ms"), pa.decimal128(9, 2)
UPSERT = "ON t.k = s.k WHEN MATCHED THEN UPDATE SET price = s.price"

DECLARED = {
    "SELECT k FROM t WHERE ts > ? - INTERVAL 1 DAY AND day < ? + INTERVAL 1 MONTH": [MOMENT, DAY],
    "SELECT ? - INTERVAL 1 HOUR": [MOMENT],
    "SELECT k FROM t LIMIT ? OFFSET ?": [LONG, LONG],
    "SELECT k FROM t VERSION AS OF ? WHERE k = ?": [LONG, INT],
    "SELECT k FROM t WHERE ? BETWEEN day AND ? OR k IN (?, 2) OR v LIKE ? OR ?": [DAY, DAY, INT, TEXT, FLAG],
    "SELECT date_add(day, ?), day + ?, substring(v, ?), CAST(? AS DATE) FROM t": [LONG, INT, INT, DAY],
    "SELECT k FROM t WHERE (? IS NULL OR price = coalesce(?, price)) AND id > ? + 1": [PRICE, PRICE, LONG],
    "SELECT CASE k WHEN ? THEN day ELSE ? END FROM t": [INT, DAY],
    "SELECT k FROM t GROUP BY k HAVING count(*) > ? AND max(ts) < ?": [LONG, MOMENT],
    "SELECT k FROM t WHERE EXISTS (SELECT 1 FROM t u WHERE u.k = t.k AND u.day = ?)": [DAY],
    "SELECT k FROM t WHERE ? IN (SELECT price FROM t)": [PRICE],
    "WITH p AS (SELECT ? AS since) SELECT k FROM t JOIN p ON day > since": [DAY],
    "INSERT INTO t VALUES (?, ?, ?, ?, upper(?))": [INT, PRICE, DAY, MOMENT, TEXT],
    "INSERT INTO t VALUES (DEFAULT, ?, NULL, ?, NULL, NULL)": [INT, DAY],
    "INSERT INTO t (day, k) SELECT ?, ? FROM t WHERE ts = ?": [DAY, INT, MOMENT],
    "UPDATE t SET price = price * ?, day = ? WHERE ts > ? - INTERVAL 1 DAY": [PRICE, DAY, MOMENT],
    "DELETE FROM t WHERE k IN (SELECT k FROM t WHERE day = ?)": [DAY],
    f"MERGE INTO t USING (SELECT ? AS k, ? AS price) s {UPSERT}": [INT, PRICE],
    f"MERGE INTO t USING (VALUES (?, ?), (?, ?)) s (k, price) {UPSERT}": [INT, PRICE] * 2,
    "MERGE INTO t USING (SELECT ? AS k, ? AS day) s ON t.k = s.k WHEN NOT MATCHED THEN INSERT *": [INT, DAY],
    "CREATE TABLE u AS SELECT * FROM t WHERE day = ?": [DAY],
}


@pytest.mark.parametrize("sql", DECLARED)
def test_a_parameter_has_the_type_of_its_place(embedded, sql):
    embedded.query("""CREATE TABLE t (
        id BIGINT GENERATED ALWAYS AS IDENTITY,
        k INT, price DECIMAL(9, 2), day DATE, ts TIMESTAMP, v STRING)""")
    with embedded.connection.cursor() as cursor:
        assert cursor.adbc_prepare(sql).types == DECLARED[sql]
