"""The inspector reports what plain SQL has defined."""

import pytest
import sqlalchemy as sa
from sqlalchemy import exc

DEFINITIONS = r"""
CREATE TABLE Shelves (
  room INT NOT NULL, `the (place)` INT NOT NULL, CONSTRAINT spot PRIMARY KEY (`the (place)`, room)
);
CREATE TABLE all_books (
  title VARCHAR(20) NOT NULL COMMENT 'It\'s the name',
  code CHAR(3),
  room INT,
  `the (place)` INT,
  state STRING DEFAULT 'new',
  price DECIMAL(9, 2),
  bought TIMESTAMP,
  printed TIMESTAMP_NTZ,
  notes MAP<STRING, ARRAY<STRUCT<`by, whom`: STRING, stars: TINYINT>>>,
  CONSTRAINT priced CHECK (price > 0),
  CONSTRAINT stands FOREIGN KEY (`the (place)`, room) REFERENCES Shelves (`the (place)`, room)
) PARTITIONED BY (room) COMMENT 'What we own';
CREATE TABLE allxbooks (other INT);
CREATE INDEX by_title ON all_books (title);
CREATE VIEW cheap COMMENT 'Bargains' AS SELECT title FROM all_books WHERE price < 5
"""
TYPES = [
    "VARCHAR(20)",
    "CHAR(3)",
    "INTEGER",
    "INTEGER",
    "STRING",
    "DECIMAL(9, 2)",
    "TIMESTAMP",
    "TIMESTAMP_NTZ",
    "MAP<STRING, ARRAY<STRUCT<`by, whom`: STRING, `stars`: TINYINT>>>",
]


@pytest.fixture(scope="module")
def library(new_lake):
    made = new_lake()
    made.run(DEFINITIONS)
    return made


@pytest.fixture(scope="module")
def inspector(library):
    engine = sa.create_engine(f"weir://{library.cluster.address}/{library.schema}")
    yield sa.inspect(engine)
    engine.dispose()


def test_names(inspector, library):
    assert inspector.default_schema_name == library.schema
    assert {"default", library.schema} <= set(inspector.get_schema_names())
    assert inspector.has_schema(library.schema.upper()) and not inspector.has_schema("missing")
    assert inspector.get_table_names() == ["Shelves", "all_books", "allxbooks"]
    assert inspector.get_view_names(f"weir.{library.schema}") == ["cheap"]
    assert inspector.has_table("SHELVES") and inspector.has_table("cheap")
    assert not inspector.has_table("missing") and not inspector.has_table("cheap", "missing")


@pytest.mark.parametrize("name", ["all_books", "ALL_BOOKS"])
def test_columns(inspector, name):
    columns = inspector.get_columns(name)
    assert [it["type"].compile(inspector.dialect) for it in columns] == TYPES
    assert [it["name"] for it in columns if not it["nullable"]] == ["title"]
    assert {it["name"]: it["default"] for it in columns if it["default"]} == {"state": "'new'"}
    assert {it["name"]: it["comment"] for it in columns if it["comment"]} == {"title": "It's the name"}


def test_constraints_and_indexes(inspector):
    assert inspector.get_pk_constraint("shelves") == {
        "name": "spot",
        "constrained_columns": ["the (place)", "room"],
    }
    assert inspector.get_pk_constraint("all_books")["constrained_columns"] == []
    assert inspector.get_foreign_keys("all_books") == [
        {
            "name": "stands",
            "constrained_columns": ["the (place)", "room"],
            "referred_schema": None,
            "referred_table": "Shelves",
            "referred_columns": ["the (place)", "room"],
            "options": {},
        }
    ]
    assert inspector.get_check_constraints("all_books") == [{"name": "priced", "sqltext": "price > 0"}]
    assert inspector.get_indexes("all_books") == [
        {"name": "by_title", "column_names": ["title"], "unique": False}
    ]


def test_views_and_comments(inspector):
    assert inspector.get_view_definition("cheap") == "SELECT title FROM all_books WHERE price < 5"
    comments = [inspector.get_table_comment(it)["text"] for it in ["all_books", "cheap", "Shelves"]]
    assert comments == ["What we own", "Bargains", None]


def test_a_missing_table(inspector):
    with pytest.raises(exc.NoSuchTableError):
        sa.Table("missing", sa.MetaData(), autoload_with=inspector)


def test_reflected_tables_can_be_made_again(library, engine, lake):
    metadata = sa.MetaData()
    metadata.reflect(engine, library.schema, views=True)
    assert len(metadata.tables) == 4
    copies = sa.MetaData()
    for name in ["Shelves", "all_books"]:
        metadata.tables[f"{library.schema}.{name}"].to_metadata(copies, schema=f"weir.{lake.schema}")
    copies.create_all(engine)
    copy, original = lake.table("all_books"), library.table("all_books")
    assert [(it.name, it.nullable) for it in copy.schema().fields] == [
        (it.name, it.nullable) for it in original.schema().fields
    ]
    assert copy.metadata().description == "What we own"
    assert copy.metadata().configuration["delta.constraints.priced"] == "price > 0"
