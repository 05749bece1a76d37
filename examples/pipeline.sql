-- One day of checkouts, from gzipped JSON to a report in Parquet. Running it again does no harm.
-- From the repository's root:
--   weir sql --warehouse /tmp/shop -f examples/pipeline.sql --var day=2025-01-01 --var reports=/tmp/reports

CREATE SCHEMA IF NOT EXISTS tills;
USE tills;

-- Bronze has every row as it came. A new field becomes a column, and a value of the wrong type is rescued.
CREATE TABLE IF NOT EXISTS bronze (
  id BIGINT, at TIMESTAMP, shop STRUCT<city: STRING>, basket STRING,
  day DATE, source_file STRING, _rescued_data STRING
)
PARTITIONED BY (day);

COPY INTO bronze
FROM (SELECT *, _metadata.file_name AS source_file FROM 'examples/landing/checkouts')
FILEFORMAT = JSON
PATTERN = 'day=${day}/*.json.gz'
FORMAT_OPTIONS ('rescuedDataColumn' = '_rescued_data')
COPY_OPTIONS ('mergeSchema' = 'true');

-- Silver has one row for each product that a sound checkout has sold.
CREATE TABLE IF NOT EXISTS silver (id BIGINT, city STRING, product STRING, amount DECIMAL(12, 2), day DATE)
PARTITIONED BY (day);

INSERT INTO silver REPLACE WHERE day = CAST(:day AS DATE)
WITH baskets AS (
  SELECT id, shop.city, day,
    from_json(basket, 'ARRAY<STRUCT<product: STRING, quantity: INT, price: DECIMAL(8, 2)>>') AS lines
  FROM bronze
  WHERE day = CAST(:day AS DATE) AND _rescued_data IS NULL
)
SELECT id, city, sold.product, sold.amount, day
FROM baskets
LATERAL VIEW explode(transform(
  filter(lines, line -> line.quantity > 0),
  line -> named_struct('product', line.product, 'amount', line.quantity * line.price)
)) AS sold;

INSERT OVERWRITE DIRECTORY '${reports}/revenue' USING PARQUET
SELECT * FROM (SELECT day, city, product, amount FROM silver)
PIVOT (sum(amount) FOR product IN ('tea', 'coffee', 'scone'));
