"""The example and the starter project give the rows that their sources imply."""

import csv
import json
from collections import Counter

EVERY_DAY = "WHERE order_date >= '2000-01-01'"


def expected_orders(shop):
    """Work out the facts from the files in plain Python."""

    def read(name):
        return list(csv.DictReader((shop.root / "data/raw" / name).read_text().splitlines()))

    products = {row["sku"]: row for row in read("products.csv")}
    regions = {row["customer_id"]: row["region"].lower() for row in read("customers.csv")}
    refunds = Counter()
    for refund in map(json.loads, (shop.root / "data/raw/refunds.jsonl").read_text().splitlines()):
        refunds[refund["order_id"]] += refund["amount_cents"]
    revisions = sorted(read("orders.csv"), key=lambda row: int(row["revision"]))
    orders = []
    for number, row in sorted({int(row["order_id"]): row for row in revisions}.items()):
        product, sold = products[row["sku"]], row["status"] != "CANCELLED"
        net = sold * int(row["quantity"]) * int(product["price_cents"]) - refunds[number]
        derived = {"day": row["ordered_at"][:10], "region": regions[row["customer_id"]]}
        orders.append(row | product | derived | {"id": number, "sold": sold, "net": net})
    return orders


def totals(orders, key, *measures):
    groups = {}
    for order in orders:
        groups.setdefault(key(order), []).append(order)
    return [
        [*group, *(sum(order[measure] for order in members) for measure in measures)]
        for group, members in sorted(groups.items())
    ]


def assert_right(shop):
    orders = expected_orders(shop)
    facts = shop.rows(f"SELECT order_id, net_cents FROM shop.order_facts {EVERY_DAY} ORDER BY 1")
    assert facts == [[order["id"], order["net"]] for order in orders]
    daily = totals(orders, lambda order: (order["day"], order["region"]), "sold", "net")
    assert shop.rows("SELECT * FROM shop.daily_sales ORDER BY 1, 2") == daily
    assert shop.rows("SELECT * FROM shop.sales_west ORDER BY 1") == [
        [day, *rest] for day, region, *rest in daily if region == "west"
    ]
    monthly = totals(orders, lambda order: (order["day"][:8] + "01", order["category"]), "net")
    assert shop.rows("SELECT * FROM finance.monthly_revenue ORDER BY 1, 2") == [
        [month, category, net, net * (21 if category == "equipment" else 9) // 100]
        for month, category, net in monthly
    ]
    spent = totals([o for o in orders if o["sold"]], lambda order: (order["customer_id"],), "net")
    assert shop.rows("SELECT * EXCEPT (ordered) FROM shop.customer_value ORDER BY 1") == [
        [customer, net, "gold" if net >= 15000 else "silver" if net >= 5000 else "bronze"]
        for customer, net in spent
    ]


def test_the_shop_runs_twice_and_only_its_log_grows(shop):
    for _ in range(2):
        statuses = shop.cli("run", "--json").statuses
        assert statuses.pop("weekly_sales") == "disabled"
        assert set(statuses.values()) == {"succeeded"}
        assert_right(shop)
    assert shop.rows("SELECT load_number, orders FROM audit.load_log ORDER BY 1") == [
        [1, 20],
        [2, 20],
    ]
    assert shop.rows("SELECT load_number FROM audit.latest_load") == [[2]]
    assert "stg_orders_keeps_the_latest_revision" in shop.cli("test").output


def test_the_shop_takes_in_changes_only_inside_the_window(shop):
    shop.cli("run")
    before = shop.rows(
        "SELECT * FROM shop.daily_sales WHERE order_date < '2026-03-04' ORDER BY 1, 2"
    )
    with (shop.root / "data/raw/orders.csv").open("a") as file:
        file.write("1002,2,C002,TEA-SENCHA,1,CANCELLED,2026-02-26 12:40:00\n")
        file.write("1021,1,C008,TEA-ASSAM,2,PLACED,2026-03-05 09:00:00\n")
    shop.cli("run", "--vars", "start_date=2026-03-04,end_date=2026-03-05")
    after = shop.rows("SELECT * FROM shop.daily_sales ORDER BY 1, 2")
    assert after[: len(before)] == before
    assert after[-1] == ["2026-03-05", "south", 1, 2240]
    shop.cli("run")
    assert_right(shop)


def test_the_starter_project_runs_twice(project):
    project.write({"workflow_settings.yaml": None})
    project.cli("init")
    for _ in range(2):
        actions = project.cli("run", "--json").actions
        assert project.rows(f"SELECT * FROM `{actions['daily_sales']['name']}` ORDER BY 1") == [
            ["2026-03-01", 2, 65],
            ["2026-03-02", 1, 60],
        ]
        assert project.rows(f"SELECT * FROM `{actions['best_day']['name']}`") == [
            ["2026-03-01", 65]
        ]
