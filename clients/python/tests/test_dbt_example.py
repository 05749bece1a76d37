"""examples/dbt, built twice by the `dbt` command, against the same jobs done in Python."""

import csv
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from datetime import date
from decimal import Decimal
from pathlib import Path

from lake import Lake

from harness.checkout import ROOT

EXAMPLE = ROOT / "examples" / "dbt"


def seed(name):
    return list(csv.DictReader((EXAMPLE / "seeds" / f"{name}.csv").read_text().splitlines()))


def orders_on(today):
    events = sorted((it for it in seed("raw_orders") if it["changed"] <= today), key=lambda it: it["changed"])
    return {int(it["order_id"]): it for it in events}


def totals(orders, key):
    amounts = defaultdict(Decimal)
    for order in orders.values():
        amounts[key(order)] += Decimal(order["amount"])
    return sorted(amounts.items())


def test_the_example_builds_twice(cluster, warehouse, tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "shop", ignore=shutil.ignore_patterns("target", "logs"))
    lake = Lake(cluster, warehouse, "shop")
    names = {it["customer_id"]: it["name"] for it in seed("raw_customers")}
    seen = defaultdict(dict)
    for today in ["2024-07-02", "2024-07-04"]:
        built = subprocess.run(
            [Path(sys.executable).with_name("dbt"), "build", "--vars", f"today: '{today}'", "--warn-error"],
            cwd=folder,
            env=os.environ | {"WEIR_PORT": cluster.address.split(":")[1]},
            capture_output=True,
            text=True,
        )
        assert built.returncode == 0, built.stdout + built.stderr
        assert "PASS=12 " in built.stdout

        orders = orders_on(today)
        assert lake.rows("orders", "order_id, status, amount") == [
            (number, it["status"], Decimal(it["amount"])) for number, it in sorted(orders.items())
        ]
        assert lake.rows("daily_takings", "placed, amount") == totals(
            orders, lambda it: date.fromisoformat(it["placed"])
        )
        assert lake.rows("customer_totals") == totals(orders, lambda it: names[it["customer_id"]])

        for number, order in orders.items():
            seen[number][date.fromisoformat(order["changed"])] = order["status"]
        assert lake.rows("order_history", "order_id, dbt_valid_from, dbt_valid_to, status") == [
            (number, start, end, states[start])
            for number, states in sorted(seen.items())
            for start, end in zip(states, [*list(states)[1:], None], strict=True)
        ]
