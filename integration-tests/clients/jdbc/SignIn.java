// Passwords, tokens and TLS, on a server that demands them, and the options of the URL.

package jdbc;

import static jdbc.Cases.equal;
import static jdbc.Cases.refused;
import static jdbc.Cases.test;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.Statement;
import java.util.Properties;

final class SignIn {
    /** Runs `sql` on the guarded server. `options` are names of properties, each before its value. */
    private static String guarded(String sql, String... options) throws Exception {
        String[] server = Cases.ask("guarded").split("\t");
        Properties properties = new Properties();
        properties.put("tlsRootCerts", server[1]);
        for (int at = 0; at < options.length; at += 2) {
            properties.put(options[at], options[at + 1]);
        }
        try (Connection connection = DriverManager.getConnection(Db.url(server[0], ""), properties)) {
            return Db.text(connection.createStatement().executeQuery(sql));
        }
    }

    private static String who(String... options) throws Exception {
        return guarded("SELECT current_user()", options);
    }

    static void add() {
        test("a password signs in over TLS", db ->
            equal("writer", who("user", "writer", "password", "password of writer")));
        test("a token signs in over TLS", db -> equal("robot", who("token", "token-of-robot")));
        test("wrong or missing credentials are refused", db -> {
            refused("UNAUTHENTICATED", () -> who("user", "writer", "password", "password of reader"));
            refused("UNAUTHENTICATED", () -> who("token", "token-of-nobody"));
            refused("UNAUTHENTICATED", () -> who());
        });
        test("a reader may not write", db ->
            refused("UNAUTHORIZED", () -> guarded("CREATE TABLE t (k INT)", "token", "token-of-robot")));
        test("a certificate of another authority is refused", db -> {
            String stranger = Cases.ask("stranger");
            refused("SSLHandshakeException", () -> who("token", "token-of-robot", "tlsRootCerts", stranger));
        });
        test("a server with TLS refuses plain text", db ->
            refused("http2 exception", () -> who("token", "token-of-robot", "useEncryption", "false")));
        test("the driver cannot close a connection that names a catalog", db -> {
            String url = db.connection.getMetaData().getURL();
            Connection connection = DriverManager.getConnection(url + "&catalog=weir");
            try (Statement statement = connection.createStatement()) {
                equal("weir", Db.text(statement.executeQuery("SELECT current_catalog()")));
            }
            refused("Channel shutdown invoked", connection::close);
        });
    }
}
