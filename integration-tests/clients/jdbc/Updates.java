// Writes, their counts, and how the driver tells them from queries.

package jdbc;

import static jdbc.Cases.equal;
import static jdbc.Cases.refused;
import static jdbc.Cases.test;

import java.sql.PreparedStatement;
import java.sql.Statement;

final class Updates {
    static void add() {
        test("each write runs once and returns its count", db -> {
            equal(0, db.update("CREATE TABLE t (k INT, v STRING)"));
            equal(3, db.update("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')"));
            equal(2, db.update("UPDATE t SET v = v || '!' WHERE k > 1"));
            equal(1, db.update("DELETE FROM t WHERE k = 3"));
            equal(0, db.update("DELETE FROM t WHERE k = 3"));
            equal(2, db.update("MERGE INTO t USING (VALUES (1, 'x'), (4, 'y')) s(k, v) ON t.k = s.k"
                + " WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"));
            equal("1, x; 2, b!; 4, y", db.stored("*"));
            equal(4, db.version());
        });
        test("execute tells a write from a query", db -> {
            db.update("CREATE TABLE t (k INT)");
            try (Statement statement = db.connection.createStatement()) {
                equal(false, statement.execute("INSERT INTO t VALUES (1), (2)"));
                equal(2, statement.getUpdateCount());
                equal(true, statement.execute("SELECT sum(k) FROM t"));
                equal("3", Db.text(statement.getResultSet()));
            }
            equal("1; 2", db.stored("k"));
        });
        test("a prepared write runs when it is executed, each time", db -> {
            db.update("CREATE TABLE t (k INT)");
            try (PreparedStatement statement = db.prepare("INSERT INTO t VALUES (?)", 1)) {
                equal(0, db.version());
                equal(1, statement.executeUpdate());
                equal(1L, Db.bind(statement, 2).executeLargeUpdate());
            }
            equal("1; 2", db.stored("k"));
        });
        test("the driver executes a prepared write as a query, whose row holds the count", db -> {
            db.update("CREATE TABLE t (k INT)");
            try (PreparedStatement statement = db.prepare("INSERT INTO t VALUES (?), (?)", 7, 8)) {
                equal(true, statement.execute());
                equal("2", Db.text(statement.getResultSet(), "num_affected_rows"));
            }
            equal("7; 8", db.stored("k"));
        });
        test("the driver runs a write that is given to executeQuery, and then objects", db -> {
            db.update("CREATE TABLE t (k INT)");
            refused("did not return a result set", () -> db.rows("INSERT INTO t VALUES (1)"));
            equal("1", db.stored("k"));
        });
        test("the driver accepts a rollback, which undoes nothing", db -> {
            db.update("CREATE TABLE t (k INT)");
            db.connection.setAutoCommit(false);
            db.update("INSERT INTO t VALUES (1)");
            db.connection.rollback();
            equal("1", db.stored("k"));
        });
        test("a failed write says why, and the connection lives on", db -> {
            db.update("CREATE TABLE t (k INT NOT NULL)");
            refused("NOT NULL", () -> db.update("INSERT INTO t VALUES (1), (NULL)"));
            equal(1, db.update("INSERT INTO t VALUES (2)"));
            equal("2", db.stored("k"));
        });
    }
}
