-- Joins and look-ups on keys that the large table is not in order of, over the tables that
-- `make_lake.py prune` and `make_lake.py events` write into one folder. Each `floor` names a column
-- that gets an index, and gives the keys that are sought in it.

-- name: one_event
-- floor: events.event_id: SELECT 'd93591bd-f786-0e1e-4ee2-fca799911215'
SELECT * FROM events WHERE event_id = 'd93591bd-f786-0e1e-4ee2-fca799911215';

-- name: few_accounts
-- floor: events.account_id: SELECT c_customer_sk FROM customer WHERE c_birth_year = 1970 AND c_birth_month = 3 AND c_birth_day = 14 AND c_salutation = 'Dr.'
SELECT kind, count(*) AS n, sum(amount) AS amount FROM events JOIN customer ON account_id = c_customer_sk
WHERE c_birth_year = 1970 AND c_birth_month = 3 AND c_birth_day = 14 AND c_salutation = 'Dr.' GROUP BY kind;

-- name: customer_history
-- floor: store_sales.ss_customer_sk: SELECT c_customer_sk FROM customer WHERE c_birth_year = 1970 AND c_birth_month = 3 AND c_birth_day = 14 AND c_salutation = 'Dr.'
SELECT c_last_name, count(*) AS n, sum(ss_net_paid) AS paid FROM store_sales JOIN customer ON ss_customer_sk = c_customer_sk
WHERE c_birth_year = 1970 AND c_birth_month = 3 AND c_birth_day = 14 AND c_salutation = 'Dr.' GROUP BY c_last_name;

-- name: sales_of_returns
-- floor: store_sales.ss_ticket_number: SELECT sr_ticket_number FROM store_returns WHERE sr_returned_date_sk = 2451800
SELECT ss_store_sk, count(*) AS n, sum(ss_net_paid - sr_return_amt) AS kept
FROM store_sales JOIN store_returns ON ss_ticket_number = sr_ticket_number AND ss_item_sk = sr_item_sk
WHERE sr_returned_date_sk = 2451800 GROUP BY ss_store_sk;

-- name: three_orders
-- floor: catalog_sales.cs_order_number: SELECT unnest([31337, 700001, 1234567])
SELECT cs_order_number, cs_item_sk, cs_net_paid FROM catalog_sales WHERE cs_order_number IN (31337, 700001, 1234567);

-- name: shipped_to
-- floor: web_sales.ws_ship_customer_sk: SELECT c_customer_sk FROM customer WHERE c_birth_year = 1970 AND c_birth_month = 3 AND c_birth_day = 14
SELECT count(*) AS n, sum(ws_net_profit) AS profit FROM web_sales
WHERE ws_ship_customer_sk IN (SELECT c_customer_sk FROM customer WHERE c_birth_year = 1970 AND c_birth_month = 3 AND c_birth_day = 14);
