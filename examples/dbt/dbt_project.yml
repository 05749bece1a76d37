# A shop's orders, from seeds to reports. See docs/dbt.md.
name: shop
profile: shop

flags:
  send_anonymous_usage_stats: false

vars:
  # The seed holds four days. A build sees the orders up to this one.
  today: "2024-07-02"

seeds:
  shop:
    raw_orders:
      +column_types:
        amount: decimal(9,2)

models:
  +persist_docs:
    relation: true
    columns: true
