// Runs each case that test_jdbc.py names on standard input, and answers with its outcome.

package jdbc;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;

final class Cases {
    interface Case {
        void run(Db db) throws Exception;
    }

    interface Action {
        void run() throws Exception;
    }

    private static final Map<String, Case> ALL = new HashMap<>();
    private static final BufferedReader INPUT =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    private static final PrintWriter OUTPUT = new PrintWriter(System.out, true, StandardCharsets.UTF_8);

    /** Adds a case. The wrapper finds the names in the sources, so `name` must be a literal. */
    static void test(String name, Case body) {
        if (ALL.put(name, body) != null) {
            throw new IllegalArgumentException("two cases are named " + name);
        }
    }

    static void equal(Object expected, Object found) {
        if (!Objects.equals(expected, found)) {
            throw new AssertionError("expected <" + expected + ">\n but found <" + found + ">");
        }
    }

    /** `action` must fail, with `words` in its exception or in one of the causes. */
    static void refused(String words, Action action) {
        try {
            action.run();
        } catch (Exception error) {
            for (Throwable cause = error; cause != null; cause = cause.getCause()) {
                if (cause.toString().contains(words)) {
                    return;
                }
            }
            throw new AssertionError("expected an error with <" + words + ">", error);
        }
        throw new AssertionError("expected an error with <" + words + ">, but there was none");
    }

    /** Sends a line to the wrapper, and returns the next one that it sends. */
    static String ask(String... words) throws IOException {
        OUTPUT.println(String.join("\t", words));
        return INPUT.readLine();
    }

    public static void main(String[] arguments) throws IOException {
        Batches.add();
        Metadata.add();
        ParameterPlaces.add();
        ParameterTypes.add();
        Queries.add();
        SignIn.add();
        TimeZones.add();
        Updates.add();
        for (String line = INPUT.readLine(); line != null; ) {
            String[] request = line.split("\t");
            StringWriter failure = new StringWriter();
            try (Db db = new Db(request[1], request[2])) {
                ALL.get(request[0]).run(db);
            } catch (Exception | AssertionError error) {
                error.printStackTrace(new PrintWriter(failure));
            }
            line = ask("done", failure.toString().replace("\t", "  ").replaceAll("\\R", "\t"));
        }
    }
}
