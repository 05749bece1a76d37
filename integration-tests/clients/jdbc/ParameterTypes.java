// Each type of parameter: how it is described, how it is set, and what is stored.

package jdbc;

import static jdbc.Cases.equal;
import static jdbc.Cases.refused;
import static jdbc.Cases.test;

import java.math.BigDecimal;
import java.sql.Date;
import java.sql.JDBCType;
import java.sql.ParameterMetaData;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Timestamp;
import java.time.LocalDate;
import java.util.StringJoiner;

final class ParameterTypes {
    private static final String INSERT = "INSERT INTO t VALUES (" + "?, ".repeat(12) + "?)";
    private static final String COLUMNS = "a, b, c, d, e, f, g, h, i, hex(j), k, epoch_us(l), m";
    private static final String STORED = "True, -128, -32768, 2147483647, 9223372036854775807, 1.5, 0.1,"
        + " 1234567.89, blå '水', 00FF, 2024-02-29, 1719835200123000, 2024-07-01 12:00:00.123000";
    private static final Timestamp NOON = Timestamp.valueOf("2024-07-01 12:00:00.123");
    private static final Object[] VALUES = {
        true, Byte.MIN_VALUE, Short.MIN_VALUE, Integer.MAX_VALUE, Long.MAX_VALUE, 1.5f, 0.1,
        new BigDecimal("1234567.89"), "blå '水'", new byte[] {0, -1}, Date.valueOf("2024-02-29"), NOON, NOON,
    };

    private static void create(Db db) throws SQLException {
        db.update("CREATE TABLE t (a BOOLEAN, b TINYINT, c SMALLINT, d INT, e BIGINT, f FLOAT, g DOUBLE,"
            + " h DECIMAL(9,2), i STRING, j BINARY, k DATE, l TIMESTAMP, m TIMESTAMP_NTZ)");
    }

    private static String types(ParameterMetaData parameters) throws SQLException {
        StringJoiner names = new StringJoiner(", ");
        for (int at = 1; at <= parameters.getParameterCount(); at++) {
            names.add(JDBCType.valueOf(parameters.getParameterType(at)).getName());
        }
        return names.toString();
    }

    static void add() {
        test("each setter stores its value", db -> {
            create(db);
            try (PreparedStatement statement = db.prepare(INSERT)) {
                statement.setBoolean(1, true);
                statement.setByte(2, Byte.MIN_VALUE);
                statement.setShort(3, Short.MIN_VALUE);
                statement.setInt(4, Integer.MAX_VALUE);
                statement.setLong(5, Long.MAX_VALUE);
                statement.setFloat(6, 1.5f);
                statement.setDouble(7, 0.1);
                statement.setBigDecimal(8, new BigDecimal("1234567.89"));
                statement.setString(9, "blå '水'");
                statement.setBytes(10, new byte[] {0, -1});
                statement.setDate(11, Date.valueOf("2024-02-29"));
                statement.setTimestamp(12, NOON);
                statement.setTimestamp(13, NOON);
                equal(1, statement.executeUpdate());
            }
            equal(STORED, db.stored(COLUMNS));
        });
        test("setObject stores each type, and finds it again", db -> {
            create(db);
            equal(1, db.update(INSERT, VALUES));
            equal(STORED, db.stored(COLUMNS));
            String filter = String.join(" = ? AND ", "abcdefghijklm".split("")) + " = ?";
            equal("1", db.rows("SELECT count(*) FROM t WHERE " + filter, VALUES));
        });
        test("null is stored in each type", db -> {
            create(db);
            try (PreparedStatement statement = db.prepare(INSERT)) {
                for (int at = 1; at <= VALUES.length; at++) {
                    statement.setNull(at, statement.getParameterMetaData().getParameterType(at));
                }
                equal(1, statement.executeUpdate());
            }
            equal("None, ".repeat(12) + "None", db.stored("*"));
        });
        test("parameters are described by their columns", db -> {
            create(db);
            try (PreparedStatement statement = db.prepare(INSERT)) {
                ParameterMetaData parameters = statement.getParameterMetaData();
                equal("BOOLEAN, TINYINT, SMALLINT, INTEGER, BIGINT, FLOAT, DOUBLE, DECIMAL,"
                    + " VARCHAR, VARBINARY, DATE, TIMESTAMP, TIMESTAMP", types(parameters));
                // The driver gives every parameter a precision and a scale of 0, so only the name has them.
                equal("Decimal(9, 2, 128)", parameters.getParameterTypeName(8));
            }
        });
        test("parameters after an identity column have their own types", db -> {
            db.update("CREATE TABLE t (id BIGINT GENERATED ALWAYS AS IDENTITY, v STRING, d DATE)");
            Date day = Date.valueOf("2024-02-29");
            equal(1, db.update("INSERT INTO t (v, d) VALUES (?, ?)", "a", day));
            equal(1, db.update("INSERT INTO t VALUES (?, ?)", "b", day));
            equal(1, db.update("INSERT INTO t VALUES (DEFAULT, ?, ?)", "c", day));
            equal("1, a, 2024-02-29; 2, b, 2024-02-29; 3, c, 2024-02-29", db.stored("*"));
        });
        test("the driver converts between numbers, and cuts off a fraction", db -> {
            db.update("CREATE TABLE t (a BIGINT, b INT, c DOUBLE, d INT)");
            equal(1, db.update("INSERT INTO t VALUES (?, ?, ?, ?)", 1, 2L, 3, 4.9));
            equal("1, 2, 3.0, 4", db.stored("*"));
        });
        test("the driver binds no other kind of value, and no decimal of another scale", db -> {
            db.update("CREATE TABLE t (price DECIMAL(9,2), d DATE)");
            String sql = "INSERT INTO t VALUES (?, ?)";
            refused("scale must equal", () -> db.update(sql, new BigDecimal("1.5"), null));
            refused("not yet supported", () -> db.update(sql, 1.5, null));
            refused("not yet supported", () -> db.update(sql, null, "2024-02-29"));
            refused("not yet supported", () -> db.update(sql, null, LocalDate.of(2024, 2, 29)));
            equal(0, db.version());
            refused("Memory was leaked", db::close);
        });
        test("the driver drops microseconds, which text keeps", db -> {
            db.update("CREATE TABLE t (a TIMESTAMP, b TIMESTAMP)");
            String time = "1970-01-01 00:00:00.123456";
            db.update("INSERT INTO t VALUES (?, timestamp(CAST(? AS STRING)))",
                Timestamp.valueOf(time), time);
            equal("123000, 123456", db.stored("epoch_us(a), epoch_us(b)"));
        });
    }
}
