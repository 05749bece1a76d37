//! The shapes of the prune suite's queries, on tables of its proportions. A worse plan fails here.

use insta::assert_snapshot;

use super::{Lake, OPTIONS, outline, plan};

fn planned(sql: &str) -> String {
    let (day, item, customer) = (("day", 0..=1825), ("item", 1..=102_000), ("customer", 1..=500_000));
    let calendar = [("year", 1900..=2100), ("month", 1..=12), ("of_month", 1..=31), ("week", 1..=10_436)];
    let lake = Lake::default()
        .with(
            "sales",
            28_800_000,
            400,
            &[day.clone(), item.clone(), ("store", 1..=100), ("paid", 0..=20_000)],
        )
        .with("returns", 2_880_000, 100, &[day, item.clone(), ("refund", 0..=20_000)])
        .with("web_sales", 7_200_000, 200, &[customer.clone(), ("paid", 0..=20_000)])
        .with("customers", 500_000, 50, &[customer, ("address", 1..=250_000)])
        .with("addresses", 250_000, 1, &[("address", 1..=250_000), ("state", 1..=50), ("street", 1..=20)])
        .with("items", 102_000, 1, &[item, ("category", 1..=10), ("maker", 1..=1000)])
        .with("days", 73_049, 1, &[&[("day", -35_000..=38_048)], &calendar[..]].concat());
    outline(&plan(&lake, sql, &OPTIONS))
}

#[test]
fn one_dimension() {
    let sql = "SELECT store, sum(paid) FROM sales JOIN days USING (day) WHERE year = 2001 AND month = 3 GROUP BY store";
    assert_snapshot!(planned(sql), @"
    Aggregate
      Inner join by Broadcast, filter 0 from days.day
        Scan days
        Scan sales, filter 0 on sales.day
    ");
}

#[test]
fn a_filtered_dimension_and_a_whole_one() {
    let sql = "SELECT year, category, sum(paid) FROM sales JOIN days USING (day) JOIN items USING (item)
         WHERE month = 2 GROUP BY year, category";
    assert_snapshot!(planned(sql), @"
    Aggregate
      Inner join by Broadcast, filter 1 from items.item
        Scan items
        Inner join by Broadcast, filter 0 from days.day
          Scan days
          Scan sales, filter 0 on sales.day, filter 1 on sales.item
    ");
}

#[test]
fn scattered_keys() {
    let sql =
        "SELECT category, sum(paid) FROM sales JOIN items USING (item) WHERE maker = 816 GROUP BY category";
    assert_snapshot!(planned(sql), @"
    Aggregate
      Inner join by Broadcast, filter 0 from items.item
        Scan items
        Scan sales, filter 0 on sales.item
    ");
}

#[test]
fn two_hops() {
    let sql = "SELECT state, sum(paid) FROM web_sales JOIN customers USING (customer) JOIN addresses USING (address)
         WHERE state = 7 AND street = 3 GROUP BY state";
    assert_snapshot!(planned(sql), @"
    Aggregate
      Inner join by Broadcast, filter 1 from customers.customer
        Inner join by Broadcast, filter 0 from addresses.address
          Scan addresses
          Scan customers, filter 0 on customers.address
        Scan web_sales, filter 1 on web_sales.customer
    ");
}

#[test]
fn nested_subqueries() {
    let sql = "SELECT store, sum(paid) FROM sales
         WHERE day IN (SELECT day FROM days WHERE week IN (SELECT week FROM days WHERE day IN (100, 900, 1500)))
         GROUP BY store";
    assert_snapshot!(planned(sql), @"
    Aggregate
      LeftSemi join by Broadcast, filter 1 from __correlated_sq_2.day
        LeftSemi join by Broadcast, filter 0 from __correlated_sq_1.week
          Scan days
          Scan days, filter 0 on days.week
        Scan sales, filter 1 on sales.day
    ");
}

#[test]
fn through_a_union() {
    let sql = "SELECT year, sum(amount)
         FROM (SELECT day, paid AS amount FROM sales UNION ALL SELECT day, -refund FROM returns) AS flows
         JOIN days USING (day) WHERE month = 5 AND of_month <= 3 GROUP BY year";
    assert_snapshot!(planned(sql), @"
    Aggregate
      Inner join by Broadcast, filter 0 from days.day
        Scan days
        Aggregate
          Union
            Scan sales, filter 0 on sales.day
            Scan returns, filter 0 on returns.day
    ");
}

#[test]
fn through_an_aggregate() {
    let sql = "SELECT year, max(paid) FROM (SELECT day, store, sum(paid) AS paid FROM sales GROUP BY day, store) AS daily
         JOIN days USING (day) WHERE month = 1 AND of_month = 15 GROUP BY year";
    assert_snapshot!(planned(sql), @"
    Aggregate
      Inner join by Broadcast, filter 0 from days.day
        Scan days
        Aggregate
          Scan sales, filter 0 on sales.day
    ");
}

#[test]
fn fact_to_fact() {
    let sql = "SELECT year, sum(paid), sum(refund) FROM sales JOIN returns ON sales.day = returns.day AND sales.item = returns.item
         JOIN days ON returns.day = days.day WHERE month = 6 AND of_month = 1 GROUP BY year";
    assert_snapshot!(planned(sql), @"
    Aggregate
      Inner join by Broadcast, filter 1 from returns.day, filter 2 from returns.item
        Inner join by Broadcast, filter 0 from days.day
          Scan days
          Scan returns, filter 0 on returns.day
        Scan sales, filter 1 on sales.day, filter 2 on sales.item
    ");
}
