-- The queries of prune-suite.sql in other words and table orders, with the same answers and floors.

-- name: one_month.comma
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_year = 2001 AND d_moy = 3
SELECT ss_store_sk, sum(ss_net_paid) AS paid, count(*) AS n
FROM date_dim, store_sales
WHERE d_date_sk = ss_sold_date_sk AND d_year = 2001 AND d_moy = 3 GROUP BY ss_store_sk;

-- name: one_month.exists
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_year = 2001 AND d_moy = 3
SELECT ss_store_sk, sum(ss_net_paid) AS paid, count(*) AS n FROM store_sales
WHERE EXISTS (SELECT 1 FROM date_dim WHERE d_date_sk = ss_sold_date_sk AND d_year = 2001 AND d_moy = 3)
GROUP BY ss_store_sk;

-- name: one_month.left_join
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_year = 2001 AND d_moy = 3
SELECT ss_store_sk, sum(ss_net_paid) AS paid, count(*) AS n
FROM store_sales LEFT JOIN date_dim ON ss_sold_date_sk = d_date_sk
WHERE d_year = 2001 AND d_moy = 3 GROUP BY ss_store_sk;

-- name: one_day_each_year.reversed
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 7 AND d_dom = 4
SELECT d_year, sum(ss_net_paid) AS paid, sum(ss_net_profit) AS profit, count(*) AS n
FROM date_dim JOIN store_sales ON d_date_sk = ss_sold_date_sk AND d_moy = 7 AND d_dom = 4 GROUP BY d_year;

-- name: one_day_each_year.cte
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 7 AND d_dom = 4
WITH days AS (SELECT d_date_sk AS day_sk, d_year FROM date_dim WHERE d_moy = 7 AND d_dom = 4)
SELECT d_year, sum(ss_net_paid) AS paid, sum(ss_net_profit) AS profit, count(*) AS n
FROM store_sales JOIN days ON ss_sold_date_sk = day_sk GROUP BY d_year;

-- name: one_day_each_year.using
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 7 AND d_dom = 4
SELECT d_year, sum(ss_net_paid) AS paid, sum(ss_net_profit) AS profit, count(*) AS n
FROM (SELECT ss_sold_date_sk AS d_date_sk, ss_net_paid, ss_net_profit FROM store_sales) AS sales
JOIN date_dim USING (d_date_sk) WHERE d_moy = 7 AND d_dom = 4 GROUP BY d_year;

-- name: one_month_each_year.item_first
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 2
SELECT d_year, i_category, sum(ss_ext_sales_price) AS sales
FROM item JOIN store_sales ON i_item_sk = ss_item_sk JOIN date_dim ON d_date_sk = ss_sold_date_sk
WHERE d_moy = 2 GROUP BY d_year, i_category;

-- name: one_month_each_year.comma
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 2
SELECT d_year, i_category, sum(ss_ext_sales_price) AS sales
FROM item, date_dim, store_sales
WHERE ss_sold_date_sk = d_date_sk AND ss_item_sk = i_item_sk AND d_moy = 2 GROUP BY d_year, i_category;

-- name: one_month_each_year.derived
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 2
SELECT d_year, i_category, sum(ss_ext_sales_price) AS sales FROM (
  SELECT ss_sold_date_sk, i_category, ss_ext_sales_price
  FROM store_sales JOIN item ON ss_item_sk = i_item_sk) AS sold
JOIN (SELECT * FROM date_dim WHERE d_moy = 2) AS days ON ss_sold_date_sk = d_date_sk
GROUP BY d_year, i_category;

-- name: scattered_items.comma
-- floor: catalog_sales.cs_item_sk: SELECT i_item_sk FROM item WHERE i_manufact_id = 816
SELECT i_brand, sum(cs_net_paid) AS paid, sum(cs_quantity) AS quantity
FROM item, catalog_sales WHERE i_item_sk = cs_item_sk AND i_manufact_id = 816 GROUP BY i_brand;

-- name: scattered_items.cross_join
-- floor: catalog_sales.cs_item_sk: SELECT i_item_sk FROM item WHERE i_manufact_id = 816
SELECT i_brand, sum(cs_net_paid) AS paid, sum(cs_quantity) AS quantity
FROM catalog_sales CROSS JOIN (SELECT * FROM item WHERE i_manufact_id = 816) AS made
WHERE cs_item_sk = i_item_sk GROUP BY i_brand;

-- name: scattered_items.cast
-- floor: catalog_sales.cs_item_sk: SELECT i_item_sk FROM item WHERE i_manufact_id = 816
SELECT i_brand, sum(cs_net_paid) AS paid, sum(cs_quantity) AS quantity
FROM catalog_sales JOIN item ON CAST(cs_item_sk AS BIGINT) = CAST(i_item_sk AS BIGINT)
WHERE i_manufact_id = 816 GROUP BY i_brand;

-- name: two_hops.reversed
-- floor: web_sales.ws_bill_customer_sk: SELECT c_customer_sk FROM customer JOIN customer_address ON c_current_addr_sk = ca_address_sk WHERE ca_state = 'RI' AND ca_street_type = 'Lane' AND ca_location_type = 'condo'
SELECT ca_city, sum(ws_net_paid) AS paid, count(*) AS n
FROM customer_address JOIN customer ON ca_address_sk = c_current_addr_sk
JOIN web_sales ON c_customer_sk = ws_bill_customer_sk
WHERE ca_state = 'RI' AND ca_street_type = 'Lane' AND ca_location_type = 'condo' GROUP BY ca_city;

-- name: two_hops.comma
-- floor: web_sales.ws_bill_customer_sk: SELECT c_customer_sk FROM customer JOIN customer_address ON c_current_addr_sk = ca_address_sk WHERE ca_state = 'RI' AND ca_street_type = 'Lane' AND ca_location_type = 'condo'
SELECT ca_city, sum(ws_net_paid) AS paid, count(*) AS n
FROM web_sales, customer_address, customer
WHERE ws_bill_customer_sk = c_customer_sk AND c_current_addr_sk = ca_address_sk
  AND ca_state = 'RI' AND ca_street_type = 'Lane' AND ca_location_type = 'condo' GROUP BY ca_city;

-- name: two_hops.cte
-- floor: web_sales.ws_bill_customer_sk: SELECT c_customer_sk FROM customer JOIN customer_address ON c_current_addr_sk = ca_address_sk WHERE ca_state = 'RI' AND ca_street_type = 'Lane' AND ca_location_type = 'condo'
WITH buyers AS (
  SELECT c_customer_sk, ca_city FROM customer JOIN customer_address ON c_current_addr_sk = ca_address_sk
  WHERE ca_state = 'RI' AND ca_street_type = 'Lane' AND ca_location_type = 'condo')
SELECT ca_city, sum(ws_net_paid) AS paid, count(*) AS n
FROM web_sales JOIN buyers ON ws_bill_customer_sk = c_customer_sk GROUP BY ca_city;

-- name: in_subquery.exists
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_week_seq IN (SELECT d_week_seq FROM date_dim WHERE d_date IN (DATE '1998-06-30', DATE '2000-09-27', DATE '2002-04-17'))
SELECT ss_store_sk, sum(ss_quantity) AS quantity, sum(ss_net_paid) AS paid FROM store_sales
WHERE EXISTS (SELECT 1 FROM date_dim d WHERE d.d_date_sk = ss_sold_date_sk AND EXISTS (
  SELECT 1 FROM date_dim w WHERE w.d_week_seq = d.d_week_seq
    AND w.d_date IN (DATE '1998-06-30', DATE '2000-09-27', DATE '2002-04-17')))
GROUP BY ss_store_sk;

-- name: in_subquery.joins
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_week_seq IN (SELECT d_week_seq FROM date_dim WHERE d_date IN (DATE '1998-06-30', DATE '2000-09-27', DATE '2002-04-17'))
SELECT ss_store_sk, sum(ss_quantity) AS quantity, sum(ss_net_paid) AS paid
FROM store_sales JOIN date_dim d ON ss_sold_date_sk = d.d_date_sk
JOIN (SELECT DISTINCT d_week_seq FROM date_dim
  WHERE d_date IN (DATE '1998-06-30', DATE '2000-09-27', DATE '2002-04-17')) AS w ON d.d_week_seq = w.d_week_seq
GROUP BY ss_store_sk;

-- name: in_subquery.cte
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_week_seq IN (SELECT d_week_seq FROM date_dim WHERE d_date IN (DATE '1998-06-30', DATE '2000-09-27', DATE '2002-04-17'))
WITH weeks AS (
  SELECT d_week_seq FROM date_dim WHERE d_date IN (DATE '1998-06-30', DATE '2000-09-27', DATE '2002-04-17')),
days AS (SELECT d_date_sk FROM date_dim WHERE d_week_seq IN (SELECT d_week_seq FROM weeks))
SELECT ss_store_sk, sum(ss_quantity) AS quantity, sum(ss_net_paid) AS paid FROM store_sales
WHERE ss_sold_date_sk IN (SELECT d_date_sk FROM days) GROUP BY ss_store_sk;

-- name: through_union.cte
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 5 AND d_dom <= 3
-- floor: store_returns.sr_returned_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 5 AND d_dom <= 3
WITH flows AS (
  SELECT sr_returned_date_sk AS day_sk, -sr_return_amt AS amount FROM store_returns
  UNION ALL SELECT ss_sold_date_sk, ss_net_paid FROM store_sales)
SELECT d_year, sum(amount) AS net FROM date_dim, flows
WHERE d_date_sk = day_sk AND d_moy = 5 AND d_dom <= 3 GROUP BY d_year;

-- name: through_union.join_each
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 5 AND d_dom <= 3
-- floor: store_returns.sr_returned_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 5 AND d_dom <= 3
WITH days AS (SELECT d_date_sk, d_year FROM date_dim WHERE d_moy = 5 AND d_dom <= 3)
SELECT d_year, sum(amount) AS net FROM (
  SELECT d_year, ss_net_paid AS amount FROM store_sales JOIN days ON ss_sold_date_sk = d_date_sk
  UNION ALL SELECT d_year, -sr_return_amt FROM days JOIN store_returns ON sr_returned_date_sk = d_date_sk
) AS flows GROUP BY d_year;

-- name: through_union.sum_each
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 5 AND d_dom <= 3
-- floor: store_returns.sr_returned_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 5 AND d_dom <= 3
SELECT d_year, sum(amount) AS net FROM (
  SELECT ss_sold_date_sk AS day_sk, sum(ss_net_paid) AS amount FROM store_sales GROUP BY ss_sold_date_sk
  UNION ALL
  SELECT sr_returned_date_sk, -sum(sr_return_amt) FROM store_returns GROUP BY sr_returned_date_sk) AS flows
JOIN date_dim ON day_sk = d_date_sk WHERE d_moy = 5 AND d_dom <= 3 GROUP BY d_year;

-- name: through_aggregate.cte
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 1 AND d_dom = 15
WITH daily AS (
  SELECT ss_sold_date_sk AS day_sk, sum(ss_net_paid) AS paid FROM store_sales
  GROUP BY ss_store_sk, ss_sold_date_sk)
SELECT d_year, max(paid) AS best FROM date_dim, daily
WHERE d_date_sk = day_sk AND d_moy = 1 AND d_dom = 15 GROUP BY d_year;

-- name: through_aggregate.twice
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 1 AND d_dom = 15
SELECT d_year, max(paid) AS best FROM (
  SELECT ss_sold_date_sk, max(store_paid) AS paid FROM (
    SELECT ss_sold_date_sk, sum(ss_net_paid) AS store_paid FROM store_sales
    GROUP BY ss_sold_date_sk, ss_store_sk) AS daily
  GROUP BY ss_sold_date_sk) AS best_store
JOIN date_dim ON ss_sold_date_sk = d_date_sk WHERE d_moy = 1 AND d_dom = 15 GROUP BY d_year;

-- name: through_aggregate.window
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 1 AND d_dom = 15
SELECT d_year, max(paid) AS best FROM (
  SELECT ss_sold_date_sk, sum(ss_net_paid) OVER (PARTITION BY ss_sold_date_sk, ss_store_sk) AS paid
  FROM store_sales) AS daily
JOIN date_dim ON ss_sold_date_sk = d_date_sk WHERE d_moy = 1 AND d_dom = 15 GROUP BY d_year;

-- name: fact_to_fact.reversed
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 6 AND d_dom = 1
-- floor: store_returns.sr_returned_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 6 AND d_dom = 1
SELECT d_year, sum(ss_net_paid) AS paid, sum(sr_return_amt) AS returned, count(*) AS n
FROM date_dim JOIN store_returns ON d_date_sk = sr_returned_date_sk
JOIN store_sales ON sr_returned_date_sk = ss_sold_date_sk AND sr_item_sk = ss_item_sk
WHERE d_moy = 6 AND d_dom = 1 GROUP BY d_year;

-- name: fact_to_fact.date_on_sales
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 6 AND d_dom = 1
-- floor: store_returns.sr_returned_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 6 AND d_dom = 1
SELECT d_year, sum(ss_net_paid) AS paid, sum(sr_return_amt) AS returned, count(*) AS n
FROM store_returns, store_sales, date_dim
WHERE ss_sold_date_sk = sr_returned_date_sk AND ss_item_sk = sr_item_sk AND ss_sold_date_sk = d_date_sk
  AND d_moy = 6 AND d_dom = 1 GROUP BY d_year;

-- name: fact_to_fact.star
-- floor: store_sales.ss_sold_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 6 AND d_dom = 1
-- floor: store_returns.sr_returned_date_sk: SELECT d_date_sk FROM date_dim WHERE d_moy = 6 AND d_dom = 1
SELECT d_year, sum(ss_net_paid) AS paid, sum(sr_return_amt) AS returned, count(*) AS n
FROM store_sales, store_returns, date_dim
WHERE ss_sold_date_sk = d_date_sk AND sr_returned_date_sk = d_date_sk AND ss_item_sk = sr_item_sk
  AND d_moy = 6 AND d_dom = 1 GROUP BY d_year;

-- name: nothing_to_skip.comma
-- floor: store_sales.ss_item_sk: SELECT i_item_sk FROM item WHERE i_category = 'Books'
SELECT i_class, sum(ss_net_paid) AS paid
FROM item, store_sales WHERE i_item_sk = ss_item_sk AND i_category = 'Books' GROUP BY i_class;

-- name: nothing_to_skip.cte
-- floor: store_sales.ss_item_sk: SELECT i_item_sk FROM item WHERE i_category = 'Books'
WITH books AS (SELECT i_item_sk, i_class FROM item WHERE i_category = 'Books')
SELECT i_class, sum(ss_net_paid) AS paid FROM store_sales JOIN books ON ss_item_sk = i_item_sk
GROUP BY i_class;
