"""The values that a parameter of a function is tried with, as SQL. The first of a list is an ordinary one."""

from harness.spark.registry import Parameter


def values(text: str) -> list[str]:
    return [each.strip() for line in text.strip().splitlines() for each in line.split(" ; ")]


TYPES = {
    "BOOLEAN": values("true ; false ; CAST(NULL AS BOOLEAN)"),
    "INT": values("2 ; 0 ; -1 ; -3 ; 40 ; 2147483647 ; -2147483648 ; CAST(NULL AS INT)"),
    "BIGINT": values(
        "3L ; 0L ; -70000L ; 9223372036854775807L ; -9223372036854775808L ; CAST(NULL AS BIGINT)"
    ),
    "FLOAT": values("2.5F ; -0.1F ; float('NaN') ; CAST(NULL AS FLOAT)"),
    "DOUBLE": values("""
        0.5D ; 0D ; -0D ; -2.5D ; 1D ; 1.5E300D ; 4.9E-324D ; double('NaN') ; double('inf') ; double('-inf')
        CAST(NULL AS DOUBLE)"""),
    "DECIMAL": values("""
        12.345 ; -0.5 ; 99.99 ; 99999999999999999999999999999999999999 ; CAST(NULL AS DECIMAL(5, 2))
        CAST(1.5 AS DECIMAL(38, 18))"""),
    "STRING": values(r"'a b,ab' ; '' ; 'b' ; ' Straße İ😀 ' ; '12' ; CAST(NULL AS STRING)"),
    "BINARY": values("X'616220' ; X'' ; X'00FF62' ; CAST(NULL AS BINARY)"),
    "DATE": values("""
        DATE'2024-02-29' ; DATE'2021-01-03' ; DATE'1969-12-31' ; DATE'0001-01-01' ; DATE'9999-12-31'
        CAST(NULL AS DATE)"""),
    "TIMESTAMP": values("""
        TIMESTAMP'2024-01-31 13:05:09.123456' ; TIMESTAMP'2024-11-03 06:30:00Z'
        TIMESTAMP'2124-07-01 03:59:00Z' ; TIMESTAMP'1969-12-31 18:59:59.5'
        TIMESTAMP_NTZ'2024-03-10 02:30:00' ; CAST(NULL AS TIMESTAMP)"""),
    "TIMESTAMP_NTZ": values("""
        TIMESTAMP_NTZ'2024-01-31 13:05:09.123456' ; TIMESTAMP_NTZ'2024-03-10 02:30:00'
        TIMESTAMP_NTZ'2124-07-01 00:00:00' ; CAST(NULL AS TIMESTAMP_NTZ)"""),
    "INTERVAL": values("""
        INTERVAL '1 02:30:00' DAY TO SECOND ; INTERVAL '-1-2' YEAR TO MONTH ; INTERVAL '0-3' YEAR TO MONTH
        INTERVAL '0 00:15:00' DAY TO SECOND ; CAST(NULL AS INTERVAL DAY TO SECOND)"""),
    "ARRAY": values("""
        array(3, 2, 2, 1) ; array(2, NULL, 1, NULL) ; CAST(array() AS ARRAY<INT>) ; CAST(NULL AS ARRAY<INT>)
        array('b', 'a', NULL, 'b') ; array(double('NaN'), 0.5D, -0D, 0D) ; array(2L, 5000000000L)
        array(array(2), array(1, NULL), NULL) ; array(named_struct('a', 2, 'b', 'x')) ; array(12.345, 2)"""),
    "MAP": values("""
        map(2, 20, 1, 10) ; map(2, CAST(NULL AS INT)) ; CAST(map() AS MAP<INT, INT>)
        CAST(NULL AS MAP<INT, INT>) ; map('b', 'x') ; map(5L, 0.5D)"""),
    "STRUCT": values("""
        named_struct('a', 2, 'b', 'x') ; named_struct('a', CAST(NULL AS INT), 'b', 'x,"y"')
        named_struct('d', DATE'2024-02-29', 't', TIMESTAMP'2024-01-31 13:05:09', 'n', 1.50, 'f', 1E10D)
        CAST(NULL AS STRUCT<a: INT, b: STRING>)"""),
    "VARIANT": values("""
        parse_json('{"b": [1.50, null], "a": 1}') ; parse_json('[1, [2], {"a": "x"}]') ; parse_json('{}')
        parse_json('null') ; parse_json('"12"') ; parse_json('1e3') ; CAST(X'00FF62' AS VARIANT)
        CAST(TIMESTAMP'2024-01-31 13:05:09.123456' AS VARIANT) ; CAST(NULL AS VARIANT)"""),
    "UNIT": values(
        "DAY ; MONTH ; YEAR ; QUARTER ; WEEK ; HOUR ; MINUTE ; SECOND ; MILLISECOND ; MICROSECOND"
    ),
}
TYPES["INTEGER"] = [*TYPES["INT"], "-128Y", "300S", *TYPES["BIGINT"][2:5]]
TYPES["NUMBER"] = [
    *values(
        "2 ; 0 ; -15 ; 2147483647 ; -2147483648 ; CAST(NULL AS INT) ; -128Y ; 9223372036854775807L ; 2.5F"
    ),
    *TYPES["DECIMAL"],
    *values("-2.5D ; -0D ; 1.5E300D ; double('NaN') ; double('inf')"),
]
TYPES["ANY"] = values("""
    2 ; CAST(NULL AS INT) ; 5000000000L ; 0.5D ; -0D ; double('NaN') ; 2.5F ; 12.345 ; 'b' ; '12' ; true
    X'62' ; DATE'2024-02-29' ; TIMESTAMP'2024-01-31 13:05:09.123456' ; TIMESTAMP_NTZ'2024-03-10 02:30:00'
    array(2) ; named_struct('a', 2, 'b', 'x') ; map(2, 20)""")

# Values of other types, which Spark casts.
IMPLICIT = {
    "BOOLEAN": ["'true'"],
    "INT": ["3L", "5000000000L", "2.7", "'3'"],
    "BIGINT": ["3", "2.7D", "'3'"],
    "INTEGER": ["'3'"],
    "DOUBLE": ["2", "0.25", "0.1F", "'0.5'", "'x'"],
    "NUMBER": ["'2.5'"],
    "STRING": ["12", "1.50", "DATE'2024-02-29'"],
    "BINARY": ["'ab'"],
    "DATE": ["'2024-2-9'", "'x'", "TIMESTAMP'2024-01-01 02:00:00Z'"],
    "TIMESTAMP": ["'2024-03-10 02:30:00'", "DATE'2024-02-29'"],
    "TIMESTAMP_NTZ": ["'2024-03-10 02:30:00'", "DATE'2024-02-29'"],
}

# A result of this size would only test the memory.
SIZES = values("3 ; 0 ; -1 ; 1 ; 12 ; CAST(NULL AS INT) ; '2'")
ZONES = values(
    "'Europe/Oslo' ; 'America/Los_Angeles' ; 'UTC' ; '+05:30' ; 'PST' ; 'Mars' ; CAST(NULL AS STRING)"
)
MASKS = values("'*' ; 'é' ; 'ab' ; CAST(NULL AS STRING)")
VECTORS = values("""
    array(3F, 4F, 0.1F) ; array(-1F, 0.3F, 7F) ; array(0F, 0F, 0F) ; array(1F) ; array(1F, NULL, 2F)
    CAST(array() AS ARRAY<FLOAT>) ; CAST(NULL AS ARRAY<FLOAT>)""")
STRUCTS = values("""
    array(struct(1, 'a'), struct(2, 'b')) ; array(struct(1, 'a'), NULL)
    array(struct(1, 'a'), struct(1, 'b')) ; CAST(array() AS ARRAY<STRUCT<a: INT, b: INT>>)
    CAST(NULL AS ARRAY<STRUCT<a: INT, b: INT>>)""")
KEY = "'0123456789abcdef'"

# By the name of a parameter, or by its function's and its own.
NAMED = {
    **dict.fromkeys(["length", "times", "array_insert.position"], SIZES),
    **dict.fromkeys(["zone", "fromZone", "toZone"], ZONES),
    **dict.fromkeys(["upperChar", "lowerChar", "digitChar", "otherChar"], MASKS),
    **dict.fromkeys(["vector", "otherVector"], VECTORS),
    **dict.fromkeys(["entries", "input"], STRUCTS),
    **dict.fromkeys(["fromBase", "toBase"], values("16 ; 2 ; 36 ; -10 ; 1 ; 37 ; CAST(NULL AS INT)")),
    **dict.fromkeys(["pairRegexp", "keyRegexp"], values("',' ; ':' ; '[,:]' ; CAST(NULL AS STRING)")),
    **dict.fromkeys(["offset", "k", "rows", "tiles"], values("2 ; 1 ; 0 ; -1 ; 9")),
    **dict.fromkeys(["variant_explode.input", "variant_explode_outer.input"], TYPES["VARIANT"]),
    "aad": values("'' ; 'more' ; CAST(NULL AS BINARY)"),
    "accuracy": values("10000 ; 100000"),
    "aesKey": [KEY, *values("'0123456789abcdef01234567' ; 'short' ; CAST(NULL AS BINARY)")],
    "algorithm": values(
        "'SHA-256' ; 'SHA-512' ; 'sha-384' ; 'SHA-224' ; 'SHA-1' ; 'MD5' ; 'x' ; CAST(NULL AS STRING)"
    ),
    "arrays": values("""
        array(array(1, 2), array(), array(NULL, 3)) ; array(array(1), NULL) ; array(array(array(1)))
        CAST(NULL AS ARRAY<ARRAY<INT>>)"""),
    "base32": values(
        "'MZXW6YTBOI======' ; '' ; 'MY======' ; 'MY' ; 'my======' ; '1!' ; CAST(NULL AS STRING)"
    ),
    "base64": values("'YWIg' ; '' ; 'YQ' ; 'YQ==' ; 'Y' ; 'Y W*I=' ; CAST(NULL AS STRING)"),
    "bit": values("3L ; 0L ; 32767L ; 32768L ; -1L ; CAST(NULL AS BIGINT)"),
    "charset": values(
        "'UTF-8' ; 'us-ascii' ; 'ISO-8859-1' ; 'UTF-16' ; 'UTF-16LE' ; 'UTF-32' ; 'x' ; CAST(NULL AS STRING)"
    ),
    "comparator": ["(a, b) -> CASE WHEN a < b THEN 1 WHEN a > b THEN -1 ELSE 0 END"],
    "component": values(
        "'QUERY' ; 'HOST' ; 'PATH' ; 'REF' ; 'PROTOCOL' ; 'FILE' ; 'AUTHORITY' ; 'USERINFO' ; 'host'"
    ),
    "country": values("'US' ; '' ; CAST(NULL AS STRING)"),
    "csv": values(
        """'1,x' ; '' ; '1' ; 'x,"a,b",3' ; ' 2 , 1.5' ; '2024-02-29,true'
        '12:30:00,1e3' ; CAST(NULL AS STRING)"""
    ),
    "day": values("29 ; 1 ; 31 ; 0 ; 32 ; CAST(NULL AS INT) ; '3'"),
    "decimals": values("2 ; 0 ; -1 ; 12 ; CAST(NULL AS INT) ; '#,##0.0' ; '000.##' ; ''"),
    "degree": values("2F ; 1F ; float('inf') ; 3F ; CAST(NULL AS FLOAT)"),
    "delimiter": values("',' ; '' ; 'b' ; CAST(NULL AS STRING)"),
    "digits": values(
        "'79927398713' ; '' ; '-10' ; 'ff' ; ' 1z' ; 'ffffffffffffffffff' ; 101 ; CAST(NULL AS STRING)"
    ),
    "encoding": values("'hex' ; 'base64' ; 'UTF-8' ; 'x' ; CAST(NULL AS STRING)"),
    "entryMapper": values("(k, v) -> k + 1 ; (k, v) -> v ; (k, v) -> 'x'"),
    "entryPredicate": values("(k, v) -> v > 10 ; (k, v) -> k IS NOT NULL"),
    "error": values("0.05D ; 0.01"),
    "escape": values("'!' ; '%' ; 'ab'"),
    "escaped": values("'a+b%2Cc%C3%A9' ; '' ; '%' ; '%zz' ; '%FF' ; CAST(NULL AS STRING)"),
    "field": values(
        """'YEAR' ; 'week' ; 'DOW' ; 'dow_iso' ; 'doy' ; 'D' ; 'HOUR' ; 'min' ; 'SECOND' ; 'mon' ; 'qtr'
        'yearofweek'"""
    ),
    "finish": values("t -> t * 2 ; t -> string(t)"),
    "first": values(
        "1 ; 9 ; 5 ; -128Y ; DATE'2024-01-31' ; TIMESTAMP'2024-03-09 02:30:00' ; CAST(NULL AS INT)"
    ),
    "last": values(
        "5 ; 1 ; 5L ; -126Y ; DATE'2024-02-03' ; TIMESTAMP'2024-03-12 02:30:00' ; CAST(NULL AS INT)"
    ),
    "step": values("2 ; -3 ; 0 ; 1Y ; INTERVAL 2 DAYS ; INTERVAL 1 DAY ; CAST(NULL AS INT)"),
    "fraction": values("0.5 ; 0 ; 1 ; 0.3D ; 1.5 ; array(0.25, 0.9)"),
    "frequency": values("2 ; 0 ; -1"),
    "group": values("1 ; 0 ; 2 ; 3 ; -1 ; CAST(NULL AS INT)"),
    "hashBits": values("256 ; 0 ; 224 ; 384 ; 512 ; 100 ; CAST(NULL AS INT)"),
    "hex": values("'6162' ; '' ; 'F' ; 'xy' ; 'YQ==' ; CAST(NULL AS STRING)"),
    "hour": values("2 ; 0 ; 23 ; 24 ; -1 ; CAST(NULL AS INT)"),
    "iv": values("'' ; X'000000000000000000000000' ; X'00' ; CAST(NULL AS BINARY)"),
    "json": values(r"""
        '{"a": 1, "b": "x"}' ; '' ; 'null' ; '{}' ; '[1, [2], {"a": 3}]' ; '{"a": 1.50, "b": [1, null]}'
        '{"a": 1' ; '{"a": 1, "a": "x"}' ; '{"a": "2", "b": {"c": 1e3}}' ; '{"b": "\\u00e9\\n"}'
        CAST(NULL AS STRING)"""),
    "jsonKey": values("'a' ; 'b' ; 'c' ; CAST(NULL AS STRING)"),
    "language": values("'en' ; '' ; CAST(NULL AS STRING)"),
    "layout": values("'%s|%5s' ; '%d' ; '%05d%%' ; '%.1f' ; '%2$s' ; 'none' ; CAST(NULL AS STRING)"),
    "list": values("'b,a b,ab,,12' ; '' ; CAST(NULL AS STRING)"),
    "mapper": values("x -> x + 1 ; (x, i) -> i ; x -> array(x) ; x -> NULL"),
    "merge": values("(t, x) -> t + x ; (t, x) -> coalesce(x, t)"),
    "minute": values("30 ; 0 ; 60 ; CAST(NULL AS INT)"),
    "mode": values("'GCM' ; 'ecb' ; 'CBC' ; 'x' ; CAST(NULL AS STRING)"),
    "month": values("3 ; 2 ; 12 ; 0 ; 13 ; CAST(NULL AS INT)"),
    "nameOrValue": values("'a' ; 'B c'"),
    "numeral": values("'1,234.50' ; '-4.5' ; '' ; '$7' ; '12-' ; 'x' ; '99999999' ; CAST(NULL AS STRING)"),
    "from_csv.options": values("map('sep', '|') ; map('mode', 'FAILFAST') ; map('nullValue', 'x')"),
    "from_json.options": values("map('mode', 'FAILFAST') ; map('dateFormat', 'dd.MM.yy')"),
    "schema_of_csv.options": ["map('sep', '|')"],
    "schema_of_json.options": ["map('allowNumericLeadingZeros', 'true')"],
    "to_csv.options": values("map('sep', '|') ; map('nullValue', '-') ; map('dateFormat', 'dd.MM.yy')"),
    "to_json.options": values("map('ignoreNullFields', 'false') ; map('timestampFormat', 'yyyy/MM/dd HH')"),
    "padding": values("'DEFAULT' ; 'NONE' ; 'PKCS' ; 'x' ; CAST(NULL AS STRING)"),
    "pairMapper": values("(a, b) -> a + b ; (a, b) -> struct(a, b)"),
    "pairs": values("'a:1,b:2' ; '' ; 'a' ; 'a:1:2,b:' ; 'a:1,a:2' ; CAST(NULL AS STRING)"),
    "path": values(
        """'$.a' ; '$' ; '$[1][0]' ; '$[*]' ; '$.b[*]' ; '$["b"]' ; '$.*' ; 'a' ; '' ; CAST(NULL AS STRING)"""
    ),
    "pattern": values("""
        'yyyy-MM-dd HH:mm:ss' ; 'yyyy-MM-dd' ; 'd MMM yy, h a' ; 'E QQQ DDD SSS XXX' ; '' ; 'YYYY' ; 'q{'
        CAST(NULL AS STRING)"""),
    "period": values("""
        'MONTH' ; 'year' ; 'yy' ; 'QUARTER' ; 'WEEK' ; 'DAY' ; 'HOUR' ; 'MINUTE' ; 'SECOND' ; 'MILLISECOND'
        'dayofyear' ; 'x' ; CAST(NULL AS STRING)"""),
    "places": values("1 ; 0 ; -1 ; 5 ; -20 ; 40 ; CAST(NULL AS INT)"),
    "predicate": values("x -> x > 1 ; x -> x IS NULL ; x -> false"),
    "prose": values("'Hi there! Good morning.' ; '' ; 'one' ; CAST(NULL AS STRING)"),
    "regexp": values(r"""
        '(a)(b)?' ; '' ; '[ ,]' ; '(\\w+)$' ; '(?i)(STRA)' ; '(x*)' ; '(' ; '(\\d)\\d' ; '(a)(?=b)'
        '(a).*\\1' ; CAST(NULL AS STRING)"""),
    "schema": values(
        """'a INT, b STRING' ; 'a DOUBLE, b ARRAY<INT>' ; 'MAP<STRING, STRING>' ; 'ARRAY<STRING>'
        'STRUCT<A: INT>' ; 'VARIANT'"""
    ),
    "make_dt_interval.second": values("1.5 ; 0 ; -61.000001 ; 1.2345678 ; 7D ; CAST(NULL AS INT)"),
    "second": values("9.5 ; 0 ; 60 ; 60.5 ; 59.9999999 ; -1 ; 7D ; CAST(NULL AS INT)"),
    "secret": [f"aes_encrypt('ab', {KEY}, 'GCM', 'DEFAULT', X'{'00' * 12}')", f"X'{'00' * 32}'", "X''"],
    "seed": values("7 ; 5000000000L ; CAST(NULL AS INT)"),
    "substitute": values(r"'<$1>' ; '' ; '$0$0' ; '\\$' ; '$7' ; '$' ; CAST(NULL AS STRING)"),
    "template": values(
        "'9,999.99' ; 'S999.9' ; '$9' ; '000D00MI' ; '99PR' ; '' ; 'x' ; CAST(NULL AS STRING)"
    ),
    "type": values("'int' ; 'STRING' ; 'decimal(3, 1)' ; 'date' ; 'array<int>' ; 'variant' ; 'x'"),
    "url": values(
        """'https://u:p@a.b:8/c%20d?b=1&c=#e' ; '' ; 'a.b/c?b=2' ; 'http://a b' ; 'file:///x'
        CAST(NULL AS STRING)"""
    ),
    "parse_url.key": values("'b' ; 'c' ; 'z' ; CAST(NULL AS STRING)"),
    "try_parse_url.key": values("'b' ; 'z'"),
    "valuesMapper": values("(k, a, b) -> a + b ; (k, a, b) -> k"),
    "weekday": values("'Mon' ; 'TH' ; 'sunday' ; 'x' ; CAST(NULL AS STRING)"),
    "wildcards": values(r"'a%' ; '' ; '_' ; '%B' ; 'a!%%' ; '%\\_' ; '\\a' ; CAST(NULL AS STRING)"),
    "written": values("""
        '2024-03-10 02:30:00' ; '2024-02-29' ; '2024-02-30 00:00:00' ; '2024-2-9T1:2:3.4+01:00' ; '2024' ; ''
        '9 Feb 24, 3 PM' ; '2124-07-01 12:00:00' ; DATE'2024-02-29' ; TIMESTAMP'1969-12-31 18:59:59.5'
        TIMESTAMP_NTZ'2024-03-10 02:30:00' ; 1700000000 ; CAST(NULL AS STRING)"""),
    "year": values("2024 ; 1 ; 9999 ; 2124 ; 0 ; -44 ; 2147483647 ; CAST(NULL AS INT)"),
}

# The rows of a column that is aggregated. The first set of a list is an ordinary one.
COLUMNS = {
    "BOOLEAN": ["true ; false ; NULL ; true", "true ; NULL"],
    "INT": ["3 ; NULL ; -8 ; 3 ; 12", "2147483647 ; 2147483647 ; 5", "7", "CAST(NULL AS INT)"],
    "BIGINT": ["9223372036854775807L ; 9223372036854775807L ; 5L", "-128Y ; -128Y ; 3Y"],
    "DOUBLE": [
        "0.5D ; NULL ; -8D ; 0.5D ; 12.25D",
        "double('NaN') ; 1D ; 1D ; double('inf')",
        "2D ; 2D",
        "7D",
        "CAST(NULL AS DOUBLE)",
        "2.5F ; 2.5F ; 0.1F",
    ],
    "DECIMAL": ["1.25 ; NULL ; -10.50 ; 1.25", f"{'9' * 38} ; {'9' * 38} ; 1"],
    "STRING": ["'3' ; NULL ; '12' ; '3'", "'b' ; '' ; 'é' ; 'b'"],
    "BINARY": ["X'F0' ; NULL ; X'71FF' ; X'F0'"],
    "DATE": ["DATE'2024-02-29' ; NULL ; DATE'1969-12-31' ; DATE'2024-02-29'"],
    "TIMESTAMP": ["TIMESTAMP'2024-01-31 13:05:09.1' ; NULL ; TIMESTAMP'1969-12-31' ; TIMESTAMP'1969-12-31'"],
    "INTERVAL": [
        "INTERVAL 1 DAY ; NULL ; INTERVAL 4 DAYS ; INTERVAL 1 DAY",
        "INTERVAL 3 MONTHS ; INTERVAL 3 MONTHS",
    ],
    "ARRAY": ["array(3, 1) ; NULL ; array(1, NULL) ; array(3, 1)", "CAST(NULL AS ARRAY<INT>)"],
    "STRUCT": ["struct(1, 'b') ; struct(1, 'a') ; NULL ; struct(1, 'b')"],
    "VARIANT": [
        """parse_json('{"a": 1}') ; NULL ; parse_json('{"a": 2.5, "b": [true]}') ; parse_json('null')""",
        "parse_json('1') ; parse_json('[1]')",
        "CAST(NULL AS VARIANT)",
    ],
    "vector": [
        "array(1F, 2F) ; NULL ; array(0.5F, 7F) ; array(1F, NULL)",
        "array(1F) ; array(1F, 2F)",
        VECTORS[-1],
    ],
    "bit": ["3L ; NULL ; 0L ; 3L ; 32767L", "32768L", "-1L", "CAST(NULL AS BIGINT)"],
    "rank": ["5 ; 1 ; NULL ; 9 ; 2", "'b' ; 'a' ; 'c' ; NULL ; 'd'", "CAST(NULL AS INT)"],
    "x": ["1D ; 4D ; 2D ; NULL ; 8D", "2D ; 2D", "3 ; 1 ; 2", "CAST(NULL AS DOUBLE)"],
}
CLASSES = {
    "INTEGER": ["INT", "BIGINT"],
    "DOUBLE": ["DOUBLE", "INT", "DECIMAL", "STRING"],
    "NUMBER": ["INT", "BIGINT", "DOUBLE", "DECIMAL", "STRING"],
    "ANY": [
        "INT",
        "DOUBLE",
        "DECIMAL",
        "STRING",
        "BOOLEAN",
        "BINARY",
        "DATE",
        "TIMESTAMP",
        "ARRAY",
        "STRUCT",
    ],
}
# The parameters of aggregates that are the same for every row.
CONSTANTS = {"accuracy", "delimiter", "error", "fallback", "fraction", "frequency", "ignoresNulls"}
CONSTANTS |= {"isDetermined", "k", "offset", "tiles"}


def arguments_for(function: str, parameter: Parameter) -> list[str]:
    if named := NAMED.get(f"{function}.{parameter.name}") or NAMED.get(parameter.name):
        return named if parameter.kinds == ("LAMBDA",) else [*named, "NULL"]
    own = [each for kind in parameter.kinds for each in TYPES[kind]]
    return list(dict.fromkeys([*own, *IMPLICIT.get(parameter.kinds[0], []), "NULL"]))


def columns_for(parameter: Parameter) -> list[list[str]]:
    kinds = [each for kind in parameter.kinds for each in CLASSES.get(kind, [kind])]
    texts = COLUMNS.get(parameter.name) or [rows for kind in kinds for rows in COLUMNS[kind]]
    return [values(rows) for rows in texts]
