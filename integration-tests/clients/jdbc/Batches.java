// Batches of parameters and of statements, and the commits that they make.

package jdbc;

import static jdbc.Cases.equal;
import static jdbc.Cases.refused;
import static jdbc.Cases.test;

import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Arrays;

final class Batches {
    private static String run(Db db, String sql, Object[]... rows) throws SQLException {
        try (PreparedStatement statement = db.prepare(sql)) {
            for (Object[] row : rows) {
                Db.bind(statement, row).addBatch();
            }
            return Arrays.toString(statement.executeBatch());
        }
    }

    private static Object[] row(Object... values) {
        return values;
    }

    static void add() {
        test("a batch of inserts is one commit with one count", db -> {
            db.update("CREATE TABLE t (k INT, v STRING)");
            Object[][] rows = new Object[5000][];
            Arrays.setAll(rows, k -> row(k, k % 2 == 0 ? null : "v" + k));
            equal("[5000]", run(db, "INSERT INTO t VALUES (?, ?)", rows));
            equal(1, db.version());
            equal("5000, 12497500, 2500", db.stored("count(*), sum(k), count_if(v = 'v' || k)"));
        });
        test("a batch of updates, deletes or merges is one commit", db -> {
            db.update("CREATE TABLE t AS SELECT int(id) AS k, 'old' AS v FROM range(4)");
            equal("[2]", run(db, "UPDATE t SET v = ? WHERE k = ?", row("a", 0), row("b", 1), row("c", 9)));
            equal("[2]", run(db, "DELETE FROM t WHERE k = ?", row(2), row(3)));
            String merge = "MERGE INTO t USING (SELECT CAST(? AS INT) AS k, ? AS v) s ON t.k = s.k"
                + " WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *";
            equal("[2]", run(db, merge, row(7, "first"), row(7, "second")));
            equal(3, db.version());
            equal("0, a; 1, b; 7, second", db.stored("*"));
        });
        test("a batch with a bad row commits nothing", db -> {
            db.update("CREATE TABLE t (k INT NOT NULL)");
            refused("NOT NULL", () -> run(db, "INSERT INTO t VALUES (?)", row(1), row((Object) null)));
            equal(0, db.version());
        });
        test("a statement takes a second batch", db -> {
            db.update("CREATE TABLE t (k INT)");
            try (PreparedStatement statement = db.prepare("INSERT INTO t VALUES (?)")) {
                for (int[] keys : new int[][] {{1, 2, 3}, {4}}) {
                    for (int key : keys) {
                        Db.bind(statement, key).addBatch();
                    }
                    equal(keys.length, Arrays.stream(statement.executeBatch()).sum());
                }
            }
            equal("1; 2; 3; 4", db.stored("k"));
            equal(2, db.version());
        });
        test("the driver takes no batch of texts, and no empty one", db -> {
            db.update("CREATE TABLE t (k INT)");
            try (Statement statement = db.connection.createStatement()) {
                statement.addBatch("INSERT INTO t VALUES (1)");
                refused("NullPointerException", statement::executeBatch);
            }
            refused("0 were bound", () -> run(db, "INSERT INTO t VALUES (?)"));
            equal(0, db.version());
        });
        test("the driver sends the last batch again in place of an empty one", db -> {
            db.update("CREATE TABLE t (k INT)");
            try (PreparedStatement statement = db.prepare("INSERT INTO t VALUES (?)", 1)) {
                statement.addBatch();
                statement.executeBatch();
                statement.executeBatch();
            }
            equal("1; 1", db.stored("k"));
        });
    }
}
