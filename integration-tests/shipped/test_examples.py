"""The scripts in examples/, run unchanged on a cluster, against the same jobs done in Python."""

import csv
import gzip
import json
import subprocess
from collections import Counter, defaultdict
from contextlib import chdir
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from harness.checkout import ROOT
from harness.checks.duck import read_back
from harness.servers.launch import deploy
from harness.tables.delta_rs import records
from harness.tables.log import live_adds

EXAMPLES = ROOT / "examples"
DAY = date(2024, 7, 4)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return tmp_path_factory.mktemp("shop")


@pytest.fixture(scope="module")
def run(binary, shop):
    """Runs `weir sql` with the given arguments on a cluster that was started in the repository's root."""
    with chdir(ROOT), deploy(binary, shop, workers=2, flags=["--allow-path", EXAMPLES]) as weir:

        def run(*arguments):
            command = [binary, "sql", "--connect", f"grpc://{weir.address}", *arguments]
            shell = subprocess.run(command, capture_output=True, text=True)
            assert shell.returncode == 0, shell.stderr

        yield run


def landed_lines():
    files = (EXAMPLES / "landing" / "orders").glob("*.csv")
    return [line for file in files for line in csv.DictReader(file.read_text().splitlines())]


def orders_of_the_day():
    latest = {line["order_id"]: line for line in sorted(landed_lines(), key=lambda it: it["changed_at"])}
    for line in latest.values():
        ordered_at = datetime.strptime(line["ordered_at"], "%d/%m/%Y %H:%M").replace(tzinfo=UTC)
        product, grams = line["sku"].split("-")
        if ordered_at.date() == DAY and line["quantity"].isdigit():
            yield {
                "OrderID": int(line["order_id"]),
                "OrderedAt": ordered_at,
                "Customer": line["customer"].strip().title(),
                "Product": product.lower(),
                "Grams": int(grams),
                "Quantity": int(line["quantity"]),
                "Amount": int(line["quantity"]) * Decimal(line["unit_price"]),
                "Tags": line["tags"].split("|") if line["tags"] else None,
                "OS": json.loads(line["device"] or "{}").get("os", "unknown"),
                "OrderDate": DAY,
            }


def test_the_nightly_load_replaces_one_day_and_may_run_twice(run, shop):
    sales, expected = shop / "sales.db", sorted(orders_of_the_day(), key=lambda it: it["OrderID"])
    run("-f", EXAMPLES / "nightly_load.sql")
    assert records(sales / "orders", by="OrderID") == expected

    strays = "(1, '2024-07-03 12:00:00'), (2, '2024-07-04 12:00:00')"
    run("-c", f"INSERT INTO sales.orders (OrderID, OrderedAt) VALUES {strays}")
    run("-f", EXAMPLES / "nightly_load.sql")
    other_day, *loaded = records(sales / "orders", by="OrderID")
    assert (other_day["OrderID"], loaded) == (1, expected)
    assert read_back(sales / "raw_orders", "order_id") == Counter((it["order_id"],) for it in landed_lines())

    tagged = defaultdict(list)
    for order in expected:
        for tag in order["Tags"] or []:
            tagged[tag].append((order["Amount"], order["Customer"]))
    assert read_back(sales / "monthly_tags") == {
        ("2024-07", tag, len(orders), sum(amount for amount, _ in orders), max(orders)[1]): 1
        for tag, orders in tagged.items()
    }


def checkouts():
    for file in sorted((EXAMPLES / "landing" / "checkouts").glob("*/*.gz")):
        for line in gzip.decompress(file.read_bytes()).splitlines():
            row = json.loads(line)
            is_sound = isinstance(row["id"], int) and row["at"].startswith("2025")
            yield date.fromisoformat(file.parent.name.removeprefix("day=")), file.name, row, is_sound


def test_the_pipeline_follows_a_drifting_schema_and_may_run_twice(run, shop):
    reports = shop / "_reports"
    for day in ["2025-01-01", "2025-01-02"] * 2:
        run("-f", EXAMPLES / "pipeline.sql", "--var", f"day={day}", "--var", f"reports={reports}")

    bronze = shop / "tills.db" / "bronze"
    assert read_back(bronze, "day, source_file, shop.floor, coupon, _rescued_data IS NULL") == Counter(
        (day, name, (row["shop"] or {}).get("floor"), row.get("coupon"), is_sound)
        for day, name, row, is_sound in checkouts()
    )
    rescued = [json.loads(text) for (text,) in read_back(bronze, "_rescued_data") if text]
    assert {(it.get("id"), it.get("at")) for it in rescued} == {("7-b", None), (None, "just before noon")}

    revenue = defaultdict(Counter)
    for day, _, row, is_sound in checkouts():
        for line in json.loads(row["basket"], parse_float=Decimal):
            if is_sound and line["quantity"] > 0:
                revenue[day, row["shop"]["city"]][line["product"]] += line["quantity"] * line["price"]
    assert sorted(pq.read_table(reports / "revenue").to_pylist(), key=lambda it: (it["day"], it["city"])) == [
        {"day": day, "city": city} | {product: sums.get(product) for product in ["tea", "coffee", "scone"]}
        for (day, city), sums in sorted(revenue.items())
    ]


def test_the_dimension_has_each_state_that_time_travel_shows(run, shop):
    run("-f", EXAMPLES / "customer_history.sql")
    customers, dimension = shop / "crm.db" / "customers", shop / "crm.db" / "dim_customer"
    since, expected = {}, Counter()
    for at in range(DeltaTable(customers).version() + 1):
        rows = records(customers, by="customer_id", version=at)
        states = {(row["customer_id"], row["name"], row["city"], row.get("tier")) for row in rows}
        expected.update((*state, first, at, False) for state, first in since.items() if state not in states)
        since = {state: since.get(state, at) for state in states}
    expected.update((*state, first, None, True) for state, first in since.items())

    assert read_back(dimension, "customer_id, name, city, tier, valid_from, valid_to, is_current") == expected
    assert read_back(dimension, "count(DISTINCT customer_key)") == {(expected.total(),): 1}


def test_maintenance_leaves_the_good_rows_and_no_other_file(run, shop):
    run("-f", EXAMPLES / "maintenance.sql")
    table = shop / "plant.db" / "readings"
    assert read_back(table) == {
        (at, at % 7, date(2024, 7, 1) + timedelta(at % 3), 15 + at % 40 / 4): 1
        for at in range(900)
        if at % 7 != 6
    }
    operations = [commit["operation"] for commit in DeltaTable(table).history()][::-1]
    assert operations[4:10] == ["OPTIMIZE", "WRITE", "RESTORE", "ADD CONSTRAINT", "DELETE", "REORG"]
    stored = {file for file in table.rglob("*") if file.is_file() and file.parent.name != "_delta_log"}
    assert stored == {table / path for path in live_adds(table)}
    assert len(stored) == 3
