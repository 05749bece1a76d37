// Which instant is stored and read, for each zone of the JVM, of the session and of a Calendar.

package jdbc;

import static jdbc.Cases.equal;
import static jdbc.Cases.test;

import java.sql.Date;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.Timestamp;
import java.time.Instant;
import java.time.LocalDateTime;
import java.time.OffsetDateTime;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.Arrays;
import java.util.Calendar;
import java.util.List;
import java.util.StringJoiner;
import java.util.TimeZone;

final class TimeZones {
    private static final Instant NOON = Instant.parse("2024-07-01T12:00:00Z");
    private static final ZoneId JVM = ZoneId.systemDefault();
    private static final List<ZoneId> SESSIONS =
        List.of(ZoneId.of("UTC"), ZoneId.of("America/New_York"), ZoneId.of("Asia/Tokyo"));
    /** Null stands for a call without a Calendar. */
    private static final List<ZoneId> CALENDARS =
        Arrays.asList(null, ZoneId.of("UTC"), ZoneId.of("Asia/Tokyo"));

    private static Calendar calendar(ZoneId zone) {
        return Calendar.getInstance(TimeZone.getTimeZone(zone));
    }

    private static long offset(ZoneId zone) {
        return zone.getRules().getOffset(NOON).getTotalSeconds();
    }

    static void add() {
        test("a parameter is the sender's clock time, in the session's zone", db -> {
            db.update("CREATE TABLE t (k INT, ts TIMESTAMP, local TIMESTAMP_NTZ, d DATE)");
            StringJoiner expected = new StringJoiner("; ");
            int key = 0;
            for (ZoneId session : SESSIONS) {
                db.update("SET TIME ZONE '" + session + "'");
                Timestamp noon = Timestamp.from(NOON);
                try (PreparedStatement statement = db.prepare("INSERT INTO t VALUES (?, ?, ?, ?)")) {
                    for (ZoneId zone : CALENDARS) {
                        Db.bind(statement, ++key, noon, noon, Date.valueOf("2024-07-01"));
                        if (zone != null) {
                            statement.setTimestamp(2, noon, calendar(zone));
                            statement.setTimestamp(3, noon, calendar(zone));
                        }
                        statement.addBatch();
                        LocalDateTime clock = LocalDateTime.ofInstant(NOON, zone == null ? JVM : zone);
                        expected.add(key + ", " + clock.atZone(session).toEpochSecond() + ", "
                            + clock.toEpochSecond(ZoneOffset.UTC) + ", 2024-07-01");
                    }
                    statement.executeBatch();
                }
            }
            equal(expected.toString(), db.stored("k, epoch(ts)::BIGINT, epoch(local)::BIGINT, d"));
        });
        test("in the JVM's zone an instant is stored, found and read as it is", db -> {
            db.update("SET TIME ZONE '" + JVM + "'");
            db.update("CREATE TABLE t (ts TIMESTAMP)");
            for (Instant instant : List.of(Instant.parse("2024-01-15T23:30:00.123Z"), NOON)) {
                Timestamp time = Timestamp.from(instant);
                db.update("INSERT INTO t VALUES (?)", time);
                equal(time.toString(), db.rows("SELECT ts FROM t WHERE ts = ?", time));
            }
            equal("1705361400123; 1719835200000", db.stored("epoch_ms(ts)"));
        });
        test("java.time reads right in any zone, and the driver's getTimestamp shifts", db -> {
            String sql = "SELECT TIMESTAMP'2024-07-01 12:00:00Z', TIMESTAMP_NTZ'2024-07-01 12:00:00',"
                + " DATE'2024-07-01'";
            for (ZoneId session : SESSIONS) {
                db.update("SET TIME ZONE '" + session + "'");
                try (PreparedStatement statement = db.prepare(sql)) {
                    ResultSet row = statement.executeQuery();
                    equal(true, row.next());
                    equal(NOON, row.getObject(1, Instant.class));
                    equal(OffsetDateTime.ofInstant(NOON, session), row.getObject(1, OffsetDateTime.class));
                    equal(LocalDateTime.of(2024, 7, 1, 12, 0), row.getObject(2, LocalDateTime.class));
                    equal(Date.valueOf("2024-07-01"), row.getDate(3));
                    for (ZoneId zone : CALENDARS) {
                        long shift = -offset(JVM) - offset(zone == null ? JVM : zone);
                        for (int at : new int[] {1, 2}) {
                            Timestamp found =
                                zone == null ? row.getTimestamp(at) : row.getTimestamp(at, calendar(zone));
                            long own = at == 1 ? 2 * offset(session) : 0;
                            equal(NOON.plusSeconds(shift + own), found.toInstant());
                        }
                    }
                }
            }
        });
    }
}
