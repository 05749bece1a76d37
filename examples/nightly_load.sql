-- Loads the day's CSV files and replaces that day in a cleaned table. Running it again does no harm.
-- From the repository's root:  weir sql --warehouse /tmp/shop -f examples/nightly_load.sql

SET spark.sql.shuffle.partitions = 8;
SET spark.databricks.delta.optimizeWrite.enabled = true;

CREATE SCHEMA IF NOT EXISTS sales;
USE sales;

CREATE TABLE IF NOT EXISTS raw_orders (
  order_id STRING, ordered_at STRING, changed_at STRING, customer STRING, sku STRING,
  quantity STRING, unit_price STRING, tags STRING, device STRING
)
USING DELTA
COMMENT 'Every line that has landed, as text';

COPY INTO raw_orders
FROM 'examples/landing/orders'
FILEFORMAT = CSV
PATTERN = '*.csv'
FORMAT_OPTIONS ('header' = 'true', 'inferSchema' = 'false');

CREATE TABLE IF NOT EXISTS orders (
  OrderID   BIGINT NOT NULL COMMENT 'Unique within a day',
  OrderedAt TIMESTAMP,
  Customer  STRING,
  Product   STRING,
  Grams     INT,
  Quantity  INT,
  Amount    DECIMAL(12, 2),
  Tags      ARRAY<STRING>,
  OS        STRING,
  OrderDate DATE GENERATED ALWAYS AS (CAST(OrderedAt AS DATE))
)
USING DELTA
PARTITIONED BY (OrderDate)
TBLPROPERTIES (delta.autoOptimize.autoCompact = true);

-- An order that was corrected has several lines, and the last one counts.
CREATE OR REPLACE TEMP VIEW latest_orders AS
SELECT
  order_id::BIGINT                                AS OrderID,
  to_timestamp(ordered_at, 'dd/MM/yyyy HH:mm')    AS OrderedAt,
  initcap(trim(customer))                         AS Customer,
  lower(split(sku, '-')[0])                       AS Product,
  regexp_extract(sku, '-(\\d+)$', 1)::INT         AS Grams,
  try_cast(quantity AS INT)                       AS Quantity,
  try_cast(quantity AS INT) * CAST(unit_price AS DECIMAL(8, 2)) AS Amount,
  split(tags, '\\|')                              AS Tags,
  nvl(get_json_object(device, '$.os'), 'unknown') AS OS
FROM raw_orders
QUALIFY row_number() OVER (PARTITION BY order_id ORDER BY to_timestamp(changed_at) DESC) = 1;

INSERT INTO orders
REPLACE WHERE OrderDate = DATE'2024-07-04'
SELECT *, to_date(OrderedAt)
FROM latest_orders
WHERE to_date(OrderedAt) = '2024-07-04' AND Quantity IS NOT NULL;

CREATE OR REPLACE TABLE monthly_tags
COMMENT 'Revenue by month and tag'
AS
SELECT /*+ REPARTITION(1) */
  date_format(OrderDate, 'yyyy-MM') AS month,
  tag,
  count(*)                 AS orders,
  sum(Amount)              AS revenue,
  max_by(Customer, Amount) AS top_customer
FROM orders
LATERAL VIEW explode(Tags) exploded AS tag
WHERE year(OrderDate) = 2024
GROUP BY ALL;

SELECT * FROM monthly_tags ORDER BY month, tag;
