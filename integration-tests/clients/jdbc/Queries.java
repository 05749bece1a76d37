// Results: every type of column, and statements other than SELECT that return rows.

package jdbc;

import static jdbc.Cases.equal;
import static jdbc.Cases.refused;
import static jdbc.Cases.test;

import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.Statement;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import java.util.StringJoiner;

final class Queries {
    private static final String SCALARS = "true AS a, -128Y AS b, -32768S AS c, 2147483647 AS d,"
        + " 9223372036854775807L AS e, 1.5F AS f, 0.1D AS g, 12345678901234567890.123456789BD AS h,"
        + " 'blå 水' AS i, X'00ff' AS j, DATE'2024-02-29' AS k, TIMESTAMP'2024-07-01 12:00:00.123456' AS l,"
        + " TIMESTAMP_NTZ'1969-12-31 23:59:59.999999' AS m";

    static void add() {
        test("every scalar type is read, and so are its nulls", db -> {
            db.update("CREATE TABLE t AS SELECT " + SCALARS);
            db.update("INSERT INTO t (a) VALUES (NULL)");
            equal("true, -128, -32768, 2147483647, 9223372036854775807, 1.5, 0.1,"
                + " 12345678901234567890.123456789, blå 水, 00ff, 2024-02-29, 2024-07-01 12:00:00.123456,"
                + " 1969-12-31 23:59:59.999999; " + "null, ".repeat(12) + "null",
                db.rows("SELECT * FROM t ORDER BY a NULLS LAST"));
        });
        test("a result describes its columns", db -> {
            try (PreparedStatement statement = db.prepare("SELECT " + SCALARS)) {
                for (ResultSetMetaData columns :
                    List.of(statement.getMetaData(), statement.executeQuery().getMetaData())) {
                    StringJoiner found = new StringJoiner(", ");
                    for (int at = 1; at <= columns.getColumnCount(); at++) {
                        found.add(columns.getColumnLabel(at) + " " + columns.getColumnTypeName(at));
                    }
                    equal("a BOOLEAN, b TINYINT, c SMALLINT, d INTEGER, e BIGINT, f FLOAT, g DOUBLE,"
                        + " h DECIMAL, i VARCHAR, j VARBINARY, k DATE, l TIMESTAMP_WITH_TIMEZONE,"
                        + " m TIMESTAMP", found.toString());
                    equal(List.of(29, 9), List.of(columns.getPrecision(8), columns.getScale(8)));
                }
            }
        });
        test("a computed decimal has its precision and scale", db -> {
            try (Statement statement = db.connection.createStatement()) {
                String sql = "SELECT sum(CAST(id AS DECIMAL(9,2))) FROM range(3)";
                ResultSetMetaData columns = statement.executeQuery(sql).getMetaData();
                equal(List.of(19, 2), List.of(columns.getPrecision(1), columns.getScale(1)));
            }
        });
        test("arrays, maps and structs are read", db -> {
            db.update("CREATE TABLE t AS SELECT array(1, NULL) a, map('k', 2) m, named_struct('x', 'y') s");
            try (PreparedStatement statement = db.prepare("SELECT * FROM t")) {
                ResultSet rows = statement.executeQuery();
                equal(true, rows.next());
                equal("[1, null]", Arrays.toString((Object[]) rows.getArray("a").getArray()));
                equal("{\"k\":2}", rows.getObject("m").toString());
                equal("{\"x\":\"y\"}", rows.getObject("s").toString());
            }
        });
        test("the driver's getObject needs a class for a TIMESTAMP", db -> {
            try (PreparedStatement statement = db.prepare("SELECT TIMESTAMP'1970-01-01 00:00:00Z'")) {
                ResultSet rows = statement.executeQuery();
                equal(true, rows.next());
                refused("not implemented", () -> rows.getObject(1));
                equal(Instant.EPOCH, rows.getObject(1, Instant.class));
            }
        });
        test("an untyped null is read", db -> equal("null", db.rows("SELECT NULL")));
        test("an interval of days is read", db -> equal("PT26H", db.rows("SELECT INTERVAL 26 HOURS")));
        test("an interval of months is read", db -> equal("P14M PT0S", db.rows("SELECT INTERVAL 14 MONTHS")));
        test("a result of many batches arrives whole, and an empty one is empty", db -> {
            try (PreparedStatement statement = db.prepare("SELECT id FROM range(100000) WHERE id < ?")) {
                long sum = 0;
                for (ResultSet rows = Db.bind(statement, 90_000L).executeQuery(); rows.next(); ) {
                    sum += rows.getLong(1);
                }
                equal(4_049_955_000L, sum);
                equal("", Db.text(Db.bind(statement, 0L).executeQuery()));
            }
        });
        test("a dry run of VACUUM lists its files", db -> {
            db.update("CREATE TABLE t AS SELECT 1 AS k");
            db.update("INSERT OVERWRITE t VALUES (2)");
            db.update("SET spark.databricks.delta.retentionDurationCheck.enabled = false");
            equal(Cases.ask("removed"), db.rows("VACUUM t RETAIN 0 HOURS DRY RUN").replaceAll("[^;]*/", ""));
        });
        test("a script returns the rows of its last query", db -> {
            equal("3",
                db.rows("CREATE TABLE t (k INT); INSERT INTO t VALUES (1), (2); SELECT sum(k) FROM t"));
            equal("1; 2", db.stored("k"));
        });
        test("a setting and a history are read", db -> {
            equal(0, db.update("SET weir.dynamicFilePruning = false"));
            db.update("CREATE TABLE t AS SELECT 1 AS k");
            db.update("INSERT INTO t VALUES (2)");
            try (Statement statement = db.connection.createStatement()) {
                equal("false", Db.text(statement.executeQuery("SET weir.dynamicFilePruning"), "value"));
                equal("1; 0", Db.text(statement.executeQuery("DESCRIBE HISTORY t"), "version"));
            }
        });
        test("a failed query says why", db -> {
            refused("absent", () -> db.rows("SELECT * FROM absent"));
            refused("stop here", () -> db.rows("SELECT raise_error('stop here') FROM range(3)"));
        });
    }
}
