"""Core and the ORM write the rows that delta-rs then reads, and query them as SQL says."""

import enum
import math
import uuid
import warnings
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pytest
import sqlalchemy as sa
from sqlalchemy import Column, MetaData, Table, exc, func, orm, select, text
from weir_clients.sqlalchemy import ARRAY, MAP, STRUCT, TINYINT, RollbackWarning

from harness.servers.launch import deploy

TEXTS = ["it's", "''", '"q"', "back\\", "\\' OR 1=1 --", "${x}", "? :name $1", "%(a)s 5%", "\0\n🌊"]
MOMENT = datetime(2024, 2, 29, 23, 30, 0, 123456)
ZONED = MOMENT.replace(tzinfo=timezone(timedelta(hours=-5)))

# A type, its name in Delta's protocol, and a value.
PLAIN = [
    (sa.Boolean, "boolean", True),
    (TINYINT, "byte", -128),
    (sa.SmallInteger, "short", 300),
    (sa.Integer, "integer", -(2**31)),
    (sa.BigInteger, "long", 2**63 - 1),
    (sa.Float, "double", 0.1),
    (sa.Float(24), "float", 0.5),
    (sa.Double, "double", -math.inf),
    (sa.Numeric(38, 2), "decimal(38,2)", Decimal("123456789012345678901234567890123456.78")),
    (sa.Numeric(30), "decimal(30,0)", 10**25),
    (sa.Numeric, "decimal(38,18)", Decimal("0.25")),
    (sa.String(5), "string", "five!"),
    (sa.LargeBinary, "binary", b"\0\xff'\\"),
    (sa.Date, "date", date(1, 1, 1)),
    (sa.DateTime, "timestamp_ntz", MOMENT),
    (sa.DateTime(timezone=True), "timestamp", ZONED),
]


def created(engine, *columns, name="t", **options):
    table = Table(name, MetaData(), *columns, **options)
    table.create(engine)
    return table


@pytest.fixture
def numbers(engine):
    table = created(engine, Column("id", sa.Integer), Column("word", sa.String))
    with engine.begin() as connection:
        words = ["a%", "ab", "B", None]
        connection.execute(table.insert(), [{"id": it + 1, "word": word} for it, word in enumerate(words)])
    return table


def test_each_type_keeps_its_value_as_a_parameter_and_as_a_literal(lake):
    engine = sa.create_engine(
        f"weir://{lake.cluster.address}/{lake.schema}?spark.sql.session.timeZone=Asia/Tokyo"
    )
    table = created(engine, *(Column(f"c{number}", it[0]) for number, it in enumerate(PLAIN)))
    values = tuple(it[2] for it in PLAIN)
    expected = [(None,) * len(values), values, values]
    with engine.begin() as connection:
        connection.execute(
            table.insert(), [dict(zip(table.c.keys(), it, strict=True)) for it in expected[:2]]
        )
        literal = table.insert().values(values).compile(engine, compile_kwargs={"literal_binds": True})
        connection.exec_driver_sql(str(literal))
        assert connection.execute(table.select().order_by("c0")).all() == expected
        equal = [column == value for column, value in zip(table.c, values, strict=True)]
        assert connection.scalar(select(func.count()).where(*equal)) == 2
        assert connection.scalar(text("SELECT current_timezone()")) == "Asia/Tokyo"
    engine.dispose()
    assert list(lake.types("t").values()) == [it[1] for it in PLAIN]
    assert lake.rows("t") == expected


def test_nested_and_emulated_types(engine, lake):
    Size = enum.Enum("Size", ["small", "large"])
    columns = {
        "tags": (ARRAY(sa.String), ["a", None]),
        "plain": (sa.ARRAY(sa.Integer), [4, 5]),
        "counts": (MAP(sa.String, ARRAY(sa.Integer)), {"a": [1], "b": []}),
        "point": (STRUCT({"x y": sa.Double, "at": sa.Date}), {"x y": 0.1, "at": date(2024, 1, 1)}),
        "document": (sa.JSON(none_as_null=True), {"a": [1, "\\"]}),
        "key": (sa.Uuid, uuid.UUID(int=7)),
        "size": (sa.Enum(Size), Size.large),
    }
    table = created(engine, *(Column(name, it[0]) for name, it in columns.items()))
    row = {name: it[1] for name, it in columns.items()}
    with engine.begin() as connection:
        connection.execute(table.insert(), [dict.fromkeys(row), row])
        assert connection.execute(table.select().order_by("key")).mappings().all() == [
            dict.fromkeys(row),
            row,
        ]
        assert connection.scalar(select(func.max(table.c.plain[1]))) == 4
    assert lake.rows("t", "tags, counts, point")[1] == (
        row["tags"],
        list(row["counts"].items()),
        row["point"],
    )


def test_text_stays_text(engine, lake):
    name = 'a `b` "c" ${d} %s ?'
    table = created(engine, Column("select", sa.Integer), Column(name, sa.String), name="Order")
    with engine.begin() as connection:
        connection.execute(table.insert(), [{"select": at, name: it} for at, it in enumerate(TEXTS)])
        literals = [sa.literal(it, literal_execute=True) for it in TEXTS]
        assert list(connection.execute(select(*literals)).one()) == TEXTS
        query = select(table.c.select).where(table.c[name].in_(TEXTS[1:]))
        written = str(query.compile(engine, compile_kwargs={"literal_binds": True}))
        assert sorted(connection.exec_driver_sql(written).scalars()) == list(range(1, len(TEXTS)))
        assert connection.exec_driver_sql("SELECT :b, :a", {"a": 1, "b": "${x}"}).one() == ("${x}", 1)
    assert lake.rows("Order") == list(enumerate(TEXTS))


def test_queries(engine, lake, numbers, subtests):
    qualified = numbers.to_metadata(MetaData(), schema=f"weir.{lake.schema}")
    id, word = numbers.c
    ids = select(id).order_by(id)
    half = (id + 1) // 2
    steps = select(sa.literal(1).label("n")).cte(recursive=True)
    steps = steps.union_all(select(steps.c.n + 1).where(steps.c.n < 3))
    cases = [
        (ids.limit(2), [1, 2]),
        (ids.offset(3), [4]),
        (ids.limit(1).offset(1), [2]),
        (ids.fetch(1).offset(2), [3]),
        (ids.where(id.in_([2, 4])), [2, 4]),
        (ids.where(id.in_([])), []),
        (ids.where(word.not_in([])), [1, 2, 3, 4]),
        (ids.where(sa.tuple_(id, word).in_([(2, "ab"), (3, "ab")])), [2]),
        (ids.where(word.startswith("a%", autoescape=True)), [1]),
        (ids.where(word.ilike("b")), [3]),
        (ids.where(word.regexp_match("^b", flags="i")), [3]),
        (ids.where(word.is_distinct_from("ab")), [1, 3, 4]),
        (ids.where(word + "c" == "abc", func.now() > ZONED), [2]),
        (select(word.regexp_replace("b$", "c")).where(id == 2), ["ac"]),
        (select(func.aggregate_strings(word, ",")).where(id == 2), ["ab"]),
        (select(id / 2).where(id == 3), [1.5]),
        (select(half).group_by(half).order_by(half), [1, 2]),
        (select(func.sum(id).over(order_by=id, rows=(-1, 0))).order_by(id), [1, 3, 5, 7]),
        (select(func.lag(id, 2, 0).over(order_by=id)).order_by(id), [0, 0, 1, 2]),
        (select(func.ntile(2).over(order_by=id)).order_by(id), [1, 1, 2, 2]),
        (select(func.round(id / 3, 1)).where(id == 1), [0.3]),
        (select(sa.extract("year", func.date_trunc("month", MOMENT))), [2024]),
        (select(qualified.c.id).where(qualified.c.word == "B"), [3]),
        (sa.union(ids.limit(1), ids.offset(3)).order_by("id"), [1, 4]),
        (select(steps).order_by("n"), [1, 2, 3]),
    ]
    with engine.connect() as connection:
        for query, expected in cases:
            with subtests.test(str(query.compile(engine))):
                assert connection.scalars(query).all() == expected


def test_writes_count_their_rows_and_many_make_one_commit(engine, lake, numbers):
    assert lake.table("t").version() == 1
    with engine.begin() as connection:
        update = numbers.update().where(numbers.c.id == sa.bindparam("key"))
        changes = [{"key": 1, "word": "x"}, {"key": 2, "word": None}, {"key": 9, "word": "y"}]
        assert connection.execute(update, changes).rowcount == 2
        deleted = connection.execute(numbers.delete().where(numbers.c.id > 3))
        assert (deleted.rowcount, deleted.returns_rows) == (1, False)
        assert connection.execute(text("UPDATE t SET id = id * :n"), {"n": 10}).rowcount == 3
    assert lake.table("t").version() == 4
    assert lake.rows("t") == [(10, "x"), (20, None), (30, "B")]


def test_parameters_above_the_size_of_a_message(engine, lake):
    table = created(engine, Column("body", sa.String))
    with engine.begin() as connection:
        connection.execute(table.insert(), [{"body": "x" * 2**20}] * 18)
    assert lake.rows("t", "count(*), min(length(body))") == [(18, 2**20)]


def test_the_values_of_one_parameter_are_not_cut_to_the_type_of_the_first(engine, lake):
    table = created(engine, Column("n", sa.Numeric(9, 2)), Column("at", sa.DateTime))
    with engine.begin() as connection:
        connection.execute(
            table.insert(), [{"n": 1, "at": MOMENT.date()}, {"n": Decimal("1.25"), "at": MOMENT}]
        )
        with pytest.raises(exc.DataError, match="with and without a zone"):
            connection.execute(table.insert(), [{"at": MOMENT}, {"at": datetime.now(UTC)}])
    assert lake.rows("t") == [(1, datetime(2024, 2, 29)), (Decimal("1.25"), MOMENT)]


def test_a_streamed_result_is_read_only_as_far_as_asked(engine):
    with engine.connect().execution_options(stream_results=True) as connection:
        with connection.execute(text("SELECT id FROM range(100000000000)")) as result:
            assert len(result.fetchmany(3)) == 3
        assert connection.scalar(text("SELECT 1")) == 1


def test_the_orm(engine, lake):
    class Base(orm.DeclarativeBase):
        pass

    class Shelf(Base):
        __tablename__ = "shelves"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        books: orm.Mapped[list["Book"]] = orm.relationship(cascade="all, delete-orphan")

    class Book(Base):
        __tablename__ = "books"
        title: orm.Mapped[str] = orm.mapped_column(primary_key=True)
        shelf: orm.Mapped[int] = orm.mapped_column(sa.ForeignKey("shelves.id"))
        price: orm.Mapped[float] = orm.mapped_column(server_default=text("0.1"))

    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        session.add_all(
            [Shelf(id=1, books=[Book(title="a"), Book(title="b")]), Shelf(id=2, books=[Book(title="c")])]
        )
        session.commit()
        session.get(Book, "a").price += 1
        session.delete(session.get(Shelf, 2))
        session.commit()
        shelf = session.scalars(select(Shelf).options(orm.joinedload(Shelf.books)).limit(1)).unique().one()
        assert sorted(it.title for it in shelf.books) == ["a", "b"]
    assert lake.rows("books") == [("a", 1, 1.1), ("b", 1, 0.1)]
    Base.metadata.drop_all(engine)
    assert sa.inspect(engine).get_table_names() == []


def test_a_rollback_after_a_write_warns_that_the_write_stays(engine, lake, numbers):
    with pytest.warns(RollbackWarning), pytest.raises(KeyError), engine.begin() as connection:
        connection.execute(text("/* all but one */ DELETE FROM t WHERE id > 1"))
        raise KeyError
    assert lake.rows("t") == [(1, "a%")]

    with warnings.catch_warnings(action="error"):
        with engine.connect() as connection:
            connection.execute(numbers.select())
            with pytest.raises(exc.InvalidRequestError, match="no savepoints"):
                connection.begin_nested()
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.execute(numbers.delete())
    assert lake.rows("t") == []


def test_a_broken_constraint_is_an_integrity_error_and_writes_no_row(engine, lake):
    table = created(engine, Column("n", sa.Integer, sa.CheckConstraint("n > 0"), nullable=False))
    for bad in [0, None]:
        with pytest.raises(exc.IntegrityError), engine.begin() as connection:
            connection.execute(table.insert(), [{"n": 1}, {"n": bad}])
    assert lake.rows("t") == []


def test_a_table_with_deltas_options(engine, lake):
    table = created(
        engine,
        Column("id", sa.Integer, sa.Identity(start=5)),
        Column("n", sa.Integer),
        Column("twice", sa.Integer, sa.Computed("n * 2")),
        weir_partition_by="n",
        weir_tblproperties={"team": TEXTS[4]},
    )
    with engine.begin() as connection:
        connection.execute(table.insert().values(n=4))
    assert lake.rows("t") == [(5, 4, 8)]
    metadata = lake.table("t").metadata()
    assert (metadata.partition_columns, metadata.configuration["team"]) == (["n"], TEXTS[4])


@pytest.mark.parametrize(
    ("column", "reason"),
    [
        (Column("a", sa.Integer, unique=True), "unique"),
        (Column("a", sa.Integer, sa.ForeignKey("t.a", ondelete="CASCADE")), "ON DELETE"),
        (Column("a", sa.Time), "time of day"),
    ],
)
def test_a_promise_that_weir_cannot_keep_is_refused(engine, column, reason):
    with pytest.raises(exc.CompileError, match=reason):
        created(engine, column)


def test_the_pool_replaces_a_session_that_a_restart_has_ended(binary, tmp_path):
    with deploy(binary, tmp_path) as weir:
        engine = sa.create_engine(f"weir://{weir.address}", pool_pre_ping=True)
        for _ in range(2):
            with engine.connect() as connection:
                assert connection.scalar(text("SELECT '${x}'")) == "${x}"
            weir.kill("server")
            weir.start("server")
            weir.wait_until_ready(0)
        engine.dispose()
