// A connection in a schema of its own, and other engines' view of the tables there.

package jdbc;

import java.io.IOException;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Types;
import java.util.HexFormat;
import java.util.StringJoiner;

/** Rows are compared as text: commas part the values, and semicolons the rows. */
final class Db implements AutoCloseable {
    final String schema;
    final Connection connection;

    Db(String address, String schema) throws SQLException {
        this.schema = schema;
        connection = DriverManager.getConnection(url(address, "useEncryption=false"));
        update("USE " + schema);
    }

    static String url(String address, String options) {
        return "jdbc:arrow-flight-sql://" + address + "/?" + options;
    }

    private static String value(ResultSet rows, int at) throws SQLException {
        // The driver's getObject fails on a timestamp with a zone.
        boolean hasZone = rows.getMetaData().getColumnType(at) == Types.TIMESTAMP_WITH_TIMEZONE;
        Object value = hasZone ? rows.getTimestamp(at) : rows.getObject(at);
        return value instanceof byte[] bytes ? HexFormat.of().formatHex(bytes) : String.valueOf(value);
    }

    /** The named columns of `rows`, or all of them. */
    static String text(ResultSet rows, String... columns) throws SQLException {
        try (rows) {
            StringJoiner all = new StringJoiner("; ");
            int count = columns.length > 0 ? columns.length : rows.getMetaData().getColumnCount();
            while (rows.next()) {
                StringJoiner row = new StringJoiner(", ");
                for (int at = 0; at < count; at++) {
                    row.add(value(rows, columns.length > 0 ? rows.findColumn(columns[at]) : at + 1));
                }
                all.add(row.toString());
            }
            return all.toString();
        }
    }

    static PreparedStatement bind(PreparedStatement statement, Object... values) throws SQLException {
        for (int at = 0; at < values.length; at++) {
            statement.setObject(at + 1, values[at]);
        }
        return statement;
    }

    PreparedStatement prepare(String sql, Object... values) throws SQLException {
        return bind(connection.prepareStatement(sql), values);
    }

    int update(String sql, Object... values) throws SQLException {
        if (values.length == 0) {
            try (Statement statement = connection.createStatement()) {
                return statement.executeUpdate(sql);
            }
        }
        try (PreparedStatement statement = prepare(sql, values)) {
            return statement.executeUpdate();
        }
    }

    String rows(String sql, Object... values) throws SQLException {
        if (values.length == 0) {
            try (Statement statement = connection.createStatement()) {
                return text(statement.executeQuery(sql));
            }
        }
        try (PreparedStatement statement = prepare(sql, values)) {
            return text(statement.executeQuery());
        }
    }

    /** What DuckDB selects from the table t, sorted as text. */
    String stored(String columns) throws IOException {
        return Cases.ask("stored", columns);
    }

    /** The last version in the log of the table t. */
    int version() throws IOException {
        return Integer.parseInt(Cases.ask("version"));
    }

    @Override
    public void close() throws SQLException {
        connection.close();
    }
}
