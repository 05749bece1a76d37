// DatabaseMetaData: facts about the server, and the catalog as a tool browses it.

package jdbc;

import static jdbc.Cases.equal;
import static jdbc.Cases.test;

import java.lang.reflect.Method;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.ResultSet;
import java.util.Map;
import java.util.TreeMap;

final class Metadata {
    static void add() {
        test("every getter without arguments answers", db -> {
            DatabaseMetaData metadata = db.connection.getMetaData();
            Map<String, String> failures = new TreeMap<>();
            Map<String, Object> answers = new TreeMap<>();
            for (Method getter : DatabaseMetaData.class.getMethods()) {
                if (getter.getParameterCount() == 0) {
                    try {
                        Object answer = getter.invoke(metadata);
                        answers.put(getter.getName(),
                            answer instanceof ResultSet rows ? Db.text(rows) : answer);
                    } catch (ReflectiveOperationException error) {
                        failures.put(getter.getName(), String.valueOf(error.getCause()));
                    }
                }
            }
            equal(Map.of(), failures);
            Map.<String, Object>of(
                "getDatabaseProductName", "Weir",
                "getIdentifierQuoteString", "`",
                "getCatalogs", "weir",
                "getTableTypes", "TABLE; VIEW",
                "isReadOnly", false,
                "supportsTransactions", false,
                "supportsBatchUpdates", true,
                "supportsFullOuterJoins", true,
                "supportsUnionAll", true,
                "getDefaultTransactionIsolation", Connection.TRANSACTION_NONE
            ).forEach((name, expected) -> equal(name + " " + expected, name + " " + answers.get(name)));
        });
        test("schemas and tables are listed by pattern and by type", db -> {
            db.update("CREATE TABLE t1 (k INT); CREATE TABLE other (k INT); CREATE VIEW t2 AS SELECT 1 AS k");
            DatabaseMetaData metadata = db.connection.getMetaData();
            equal(db.schema + ", weir", Db.text(metadata.getSchemas("weir", db.schema)));
            equal("t1, TABLE; t2, VIEW",
                Db.text(metadata.getTables(null, db.schema, "t_", null), "TABLE_NAME", "TABLE_TYPE"));
            equal("other; t1",
                Db.text(metadata.getTables("weir", db.schema, "%", new String[] {"TABLE"}), "TABLE_NAME"));
            equal("", Db.text(metadata.getTables("elsewhere", db.schema, "%", null)));
        });
        test("columns have their types, sizes and digits", db -> {
            db.update("CREATE TABLE t (id BIGINT GENERATED ALWAYS AS IDENTITY,"
                + " k INT NOT NULL COMMENT 'the key', price DECIMAL(9,2), code VARCHAR(5),"
                + " v STRING, d DATE, ts TIMESTAMP, a ARRAY<INT>)");
            DatabaseMetaData metadata = db.connection.getMetaData();
            equal("id, -5, BIGINT, 19, 0; k, 4, INT, 10, 0; price, 3, DECIMAL(9,2), 9, 2;"
                + " code, 12, VARCHAR(5), 5, null; v, 12, STRING, 65536, null; d, 91, DATE, 10, 0;"
                + " ts, 2014, TIMESTAMP, 26, 6; a, 2003, ARRAY<INT>, null, null",
                Db.text(metadata.getColumns(null, db.schema, "t", null),
                    "COLUMN_NAME", "DATA_TYPE", "TYPE_NAME", "COLUMN_SIZE", "DECIMAL_DIGITS"));
            equal("2, NO, the key", Db.text(metadata.getColumns(null, db.schema, "t", "k"),
                "ORDINAL_POSITION", "IS_NULLABLE", "REMARKS"));
            equal("YES", Db.text(metadata.getColumns(null, db.schema, "t", "id"), "IS_AUTOINCREMENT"));
        });
        test("the driver lists no types", db ->
            equal("", Db.text(db.connection.getMetaData().getTypeInfo())));
        test("primary and foreign keys are listed", db -> {
            db.update("CREATE TABLE p (a INT NOT NULL, b INT NOT NULL, CONSTRAINT pk PRIMARY KEY (b, a))");
            db.update("CREATE TABLE c (x INT, y INT, CONSTRAINT fk FOREIGN KEY (x, y) REFERENCES p (b, a))");
            DatabaseMetaData metadata = db.connection.getMetaData();
            equal("b, 1, pk; a, 2, pk",
                Db.text(metadata.getPrimaryKeys(null, db.schema, "p"), "COLUMN_NAME", "KEY_SEQ", "PK_NAME"));
            String[] columns =
                {"PKTABLE_NAME", "PKCOLUMN_NAME", "FKTABLE_NAME", "FKCOLUMN_NAME", "KEY_SEQ", "FK_NAME"};
            String expected = "p, b, c, x, 1, fk; p, a, c, y, 2, fk";
            equal(expected, Db.text(metadata.getImportedKeys(null, db.schema, "c"), columns));
            equal(expected, Db.text(metadata.getExportedKeys(null, db.schema, "p"), columns));
            equal(expected,
                Db.text(metadata.getCrossReference(null, db.schema, "p", null, db.schema, "c"), columns));
            equal("", Db.text(metadata.getPrimaryKeys(null, db.schema, "c")));
            equal("", Db.text(metadata.getImportedKeys(null, db.schema, "p")));
        });
    }
}
