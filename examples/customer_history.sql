-- Keeps a type 2 dimension from a table's change feed, while that table gains a column.
-- From the repository's root:  weir sql --warehouse /tmp/shop -f examples/customer_history.sql

DROP SCHEMA IF EXISTS crm CASCADE;
CREATE SCHEMA crm;
USE SCHEMA crm;

CREATE TABLE customers (customer_id INT NOT NULL, name STRING, city STRING)
TBLPROPERTIES (delta.enableChangeDataFeed = true);

CREATE TABLE dim_customer (
  customer_key BIGINT GENERATED ALWAYS AS IDENTITY (START WITH 1 INCREMENT BY 1),
  customer_id  INT NOT NULL,
  name         STRING,
  city         STRING,
  valid_from   BIGINT COMMENT 'The version of customers that made the row true',
  valid_to     BIGINT COMMENT 'The version that ended it',
  is_current   BOOLEAN
)
CLUSTER BY (customer_id);

-- The first day makes versions 1 to 3.
INSERT INTO customers VALUES
  (1, 'Harbour Cafe', 'Bergen'), (2, 'North Bakery', 'Tromsø'), (3, 'Corner Shop', NULL), (4, 'Mill Lane Deli', 'Oslo');
UPDATE customers SET city = 'Stavanger' WHERE customer_id = 3;
DELETE FROM customers WHERE customer_id = 4;

-- Each change ends the state before it.
CREATE OR REPLACE TEMPORARY VIEW changes AS
SELECT
  * EXCEPT (_commit_version, _commit_timestamp),
  _commit_version AS valid_from,
  lead(_commit_version) OVER (PARTITION BY customer_id ORDER BY _commit_version) AS valid_to
FROM table_changes('customers', 1, 3)
WHERE _change_type != 'update_preimage';

INSERT INTO dim_customer (customer_id, name, city, valid_from, valid_to, is_current)
SELECT customer_id, name, city, valid_from, valid_to, valid_to IS NULL
FROM changes
WHERE _change_type <> 'delete';

-- The second day makes versions 4 to 7, and brings a new column.
ALTER TABLE customers ADD COLUMN tier STRING COMMENT 'gold or silver';

MERGE INTO customers AS c
USING (
  SELECT * FROM VALUES (1, 'Harbour Cafe', 'Bergen', 'gold'), (4, 'Mill Lane Deli', 'Bodø', 'silver'), (5, 'Quay Kiosk', 'Oslo', NULL)
  AS v(customer_id, name, city, tier)
) AS u
ON c.customer_id = u.customer_id
WHEN MATCHED THEN UPDATE SET *
WHEN NOT MATCHED THEN INSERT *;

UPDATE customers SET tier = 'silver' WHERE city IN ('Oslo', 'Bergen');
DELETE FROM customers WHERE name ILIKE '%bakery';

CREATE OR REPLACE TEMPORARY VIEW changes AS
SELECT
  * EXCEPT (_commit_version, _commit_timestamp),
  _commit_version AS valid_from,
  lead(_commit_version) OVER (PARTITION BY customer_id ORDER BY _commit_version) AS valid_to
FROM table_changes('customers', 4)
WHERE _change_type != 'update_preimage';

-- A customer's first change closes the current row. A null merge key never matches, so each new state is inserted.
MERGE WITH SCHEMA EVOLUTION INTO dim_customer AS d
USING (
  SELECT customer_id AS merge_key, * FROM changes
  QUALIFY row_number() OVER (PARTITION BY customer_id ORDER BY valid_from) = 1
  UNION ALL
  SELECT NULL AS merge_key, * FROM changes WHERE _change_type <> 'delete'
) AS s
ON d.customer_id = s.merge_key AND d.is_current
WHEN MATCHED THEN
  UPDATE SET d.valid_to = s.valid_from, d.is_current = false
WHEN NOT MATCHED AND s.merge_key IS NULL THEN
  INSERT (customer_id, name, city, tier, valid_from, valid_to, is_current)
  VALUES (s.customer_id, s.name, s.city, s.tier, s.valid_from, s.valid_to, s.valid_to IS NULL);

SELECT * FROM dim_customer ORDER BY customer_id, valid_from;
