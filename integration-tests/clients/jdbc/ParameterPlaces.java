// Parameters in each part of a statement. The driver binds only the type that the server declares.

package jdbc;

import static jdbc.Cases.equal;
import static jdbc.Cases.test;

import java.math.BigDecimal;
import java.sql.Date;
import java.sql.Timestamp;

final class ParameterPlaces {
    private static final String SAMPLE =
        "CREATE TABLE t AS SELECT int(id) AS k, id * 10 AS n, 'v' || id AS v,"
        + " CAST(id + 0.5 AS DECIMAL(9,2)) AS price, date_add(DATE'2024-01-01', int(id)) AS d,"
        + " make_timestamp(2024, 1, 1 + int(id), 12, 0, 0) AS ts FROM range(1, 5)";
    private static final Date DAY = Date.valueOf("2024-01-04");
    private static final Timestamp MIDNIGHT = Timestamp.valueOf("2024-01-05 00:00:00");
    private static final String UPSERT = " ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = s.v"
        + " WHEN NOT MATCHED THEN INSERT (k, v) VALUES (s.k, s.v)";

    /** The schema of the one sample that all queries read. */
    private static String shared;

    private static Cases.Case query(String sql, String expected, Object... values) {
        return db -> {
            if (shared == null) {
                db.update(SAMPLE);
                shared = db.schema;
            }
            db.update("USE " + shared);
            equal(expected, db.rows(sql, values));
        };
    }

    /** The statement must count one row, and leave `expected` in t. */
    private static Cases.Case write(String sql, String expected, Object... values) {
        return db -> {
            db.update("CREATE TABLE t AS SELECT 1 AS k, 'old' AS v");
            equal(1, db.update(sql, values));
            equal(expected, db.stored("k, v"));
        };
    }

    private static Cases.Case keys(String filter, String expected, Object... values) {
        return query("SELECT k FROM t WHERE " + filter + " ORDER BY k", expected, values);
    }

    private static Cases.Case value(String expression, String expected, Object... values) {
        return query("SELECT " + expression + " FROM t WHERE k = 1", expected, values);
    }

    static void add() {
        test("left of a comparison", keys("? < k", "4", 3));
        test("in a list", keys("k IN (?, ?) OR v IN (?)", "1; 3; 4", 1, 3, "v4"));
        test("before a list", keys("? IN (k, k + 1)", "1; 2", 2));
        test("in a list of tuples", keys("(k, v) IN ((?, ?))", "2", 2, "v2"));
        test("as bounds of BETWEEN", keys("price BETWEEN ? AND ?", "2; 3",
            new BigDecimal("2.00"), new BigDecimal("3.50")));
        test("before BETWEEN", keys("? BETWEEN d AND d + 1", "2; 3", DAY));
        test("as a pattern", keys("v LIKE ?", "2", "%2"));
        test("in a null-safe comparison", keys("k <=> ?", "2", 2));
        test("as a condition", keys("? AND k < 2", "1", true));
        test("in an optional filter", keys("(? IS NULL OR k = ?)", "2", 2, 2));
        test("less an interval", keys("ts > ? - INTERVAL 1 DAY", "3; 4", MIDNIGHT));
        test("against a function's result", keys("year(d) = ? AND date(ts) = ?", "3", 2024, DAY));
        test("in an IN subquery", keys("k IN (SELECT k FROM t WHERE n > ?)", "4", 30L));
        test("in an EXISTS subquery", keys("EXISTS (SELECT 1 FROM t u WHERE u.k = t.k + ?)", "1", 3));
        test("against a scalar subquery", keys("k = 1 AND (SELECT max(n) FROM t) = ?", "1", 40L));
        test("in a common table", query("WITH c AS (SELECT * FROM t WHERE d = ?) SELECT k FROM c", "3", DAY));
        test("in a join", query("SELECT b.k FROM t a JOIN t b ON a.k + ? = b.k AND a.v = ?", "3", 2, "v1"));
        test("in a union", query("SELECT k FROM t WHERE k = 1 UNION ALL SELECT ? ORDER BY k", "1; 9", 9));
        test("in HAVING", query("SELECT k % 2 FROM t GROUP BY 1 HAVING sum(n) > ? AND count(*) = ?", "0",
            40L, 2L));
        test("in QUALIFY", query("SELECT k FROM t QUALIFY row_number() OVER (ORDER BY k) = ?", "2", 2));
        test("in LIMIT", query("SELECT k FROM t ORDER BY k LIMIT ?", "1; 2", 2));
        test("in OFFSET", query("SELECT k FROM t WHERE v > ? ORDER BY k LIMIT ? OFFSET ?", "3", "v1", 1, 1));
        test("in range", query("SELECT count(*) FROM range(?)", "3", 3L));
        test("alone", value("?, upper(?)", "x, Y", "x", "y"));
        test("in a cast", value("CAST(? AS INT) + k", "3", 2));
        test("in arithmetic", value("k + ?, n * ?, price - ?", "3, 30, 1.25", 2, 3L, new BigDecimal("0.25")));
        test("in a searched CASE", value("CASE WHEN k = ? THEN ? ELSE n END", "7", 1, 7L));
        test("in a simple CASE", value("CASE k WHEN ? THEN ? ELSE ? END", "yes", 1, "yes", "no"));
        test("in coalesce and nullif", value("coalesce(nullif(k, ?), ?)", "5", 1, 5));
        test("in if and greatest", value("if(?, k, ?), greatest(d, ?)", "5, 2024-01-04", false, 5, DAY));
        test("in functions of text", value("substring(v, ?, ?), concat(v, ?), lpad(v, ?, ?)", "1, v1!, -v1",
            2, 1, "!", 3, "-"));
        test("in round", value("round(price, ?)", "2", 0));
        test("in pow", value("pow(k + 1, ?)", "8.0", 3.0));
        test("in functions of arrays", value("array_contains(array(k), ?), element_at(array(v), ?)",
            "true, v1", 1, 1));
        test("in date_add", value("date_add(d, ?)", "2024-01-05", 3));
        test("in datediff", value("datediff(?, d)", "2", DAY));
        test("added to a date", value("d + ?", "2024-01-05", 3));
        test("in VERSION AS OF", db -> {
            db.update("CREATE TABLE t AS SELECT 1 AS k");
            db.update("INSERT OVERWRITE t VALUES (2)");
            equal("1", db.rows("SELECT k FROM t VERSION AS OF ?", 0L));
        });
        test("in TIMESTAMP AS OF", db -> {
            db.update("CREATE TABLE t AS SELECT 1 AS k");
            db.update("INSERT OVERWRITE t VALUES (2)");
            String first = db.rows("SELECT timestamp FROM (DESCRIBE HISTORY t) WHERE version = 0");
            equal("1", db.rows("SELECT k FROM t TIMESTAMP AS OF ?", Timestamp.valueOf(first)));
        });
        test("in a list of columns", write("INSERT INTO t (v, k) VALUES (?, ?)", "1, old; 2, a", "a", 2));
        test("in INSERT SELECT", write("INSERT INTO t SELECT ?, ?", "1, old; 2, a", 2, "a"));
        test("in an insert's expression", write("INSERT INTO t VALUES (? + 1, upper(?))",
            "1, old; 3, A", 2, "a"));
        test("in INSERT OVERWRITE", write("INSERT OVERWRITE t VALUES (?, ?)", "2, a", 2, "a"));
        test("in UPDATE", write("UPDATE t SET v = ?, k = k + ? WHERE k = ?", "5, a", "a", 4, 1));
        test("in DELETE", write("DELETE FROM t WHERE k = ? AND v = ?", "", 1, "old"));
        test("in MERGE USING SELECT", write("MERGE INTO t USING (SELECT ? AS k, ? AS v) s" + UPSERT,
            "1, a", 1, "a"));
        test("in MERGE USING VALUES", write("MERGE INTO t USING (VALUES (?, ?)) s(k, v)" + UPSERT,
            "1, old; 2, a", 2, "a"));
        test("in the clauses of MERGE", write("MERGE INTO t USING (SELECT 1) s ON t.k = ? WHEN MATCHED THEN"
            + " UPDATE SET k = ? WHEN NOT MATCHED THEN INSERT (k, v) VALUES (?, ?)",
            "1, old; 3, a", 9, 2, 3, "a"));
        test("in the columns that MERGE only copies", db -> {
            db.update("CREATE TABLE t (k INT, n BIGINT, d DATE)");
            equal(1, db.update("MERGE INTO t USING (SELECT ? AS k, ? AS n, ? AS d) s ON t.k = s.k"
                + " WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *", 1, 2L, DAY));
            equal("1, 2, 2024-01-04", db.stored("*"));
        });
    }
}
