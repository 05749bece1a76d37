-- Compacts a table, undoes a bad load, purges deleted rows and frees the storage.
-- From the repository's root:  weir sql --warehouse /tmp/shop -f examples/maintenance.sql

DROP DATABASE IF EXISTS plant CASCADE;
CREATE DATABASE plant;

CREATE TABLE plant.readings (id LONG, sensor INT, day DATE, celsius DOUBLE)
USING DELTA
PARTITIONED BY (day)
TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'delta.targetFileSize' = '64mb');

-- Versions 1 to 3 are small loads, each with a file for every day.
CREATE OR REPLACE TEMP VIEW feed AS
SELECT id, id % 7 AS sensor, date_add(DATE '2024-07-01', CAST(id % 3 AS INT)) AS day, 15 + id % 40 / 4 AS celsius
FROM range(900);

INSERT INTO plant.readings SELECT * FROM feed WHERE id < 300;
INSERT INTO plant.readings SELECT * FROM feed WHERE id BETWEEN 300 AND 599;
INSERT INTO plant.readings SELECT * FROM feed WHERE id >= 600;

-- Version 4 has one file for each day.
OPTIMIZE plant.readings WHERE day >= '2024-07-01' ZORDER BY (sensor);

-- Version 5 is the bad load: part of a day, in Fahrenheit.
INSERT OVERWRITE TABLE plant.readings PARTITION (day = '2024-07-02')
SELECT id, sensor, celsius * 9 / 5 + 32 FROM feed WHERE day = '2024-07-02' AND id < 100;

DESCRIBE HISTORY plant.readings LIMIT 3;
RESTORE TABLE plant.readings TO VERSION AS OF 4;
ALTER TABLE plant.readings ADD CONSTRAINT plausible CHECK (celsius BETWEEN -40 AND 55);

-- DELETE only marks the rows of a retired sensor. REORG takes them out of the files.
DELETE FROM plant.readings WHERE sensor = 6;
REORG TABLE plant.readings APPLY (PURGE);

-- A retention this short is safe only while nothing else uses the table.
SET spark.databricks.delta.retentionDurationCheck.enabled = false;
VACUUM plant.readings RETAIN 0 HOURS DRY RUN;
VACUUM plant.readings RETAIN 0 HOURS;
RESET spark.databricks.delta.retentionDurationCheck.enabled;

ANALYZE TABLE plant.readings COMPUTE STATISTICS;

SELECT day, count(*) AS readings, round(avg(celsius), 2) AS mean FROM plant.readings GROUP BY 1 ORDER BY 1;
