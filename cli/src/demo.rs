//! `weir demo`: the three things that Weir is for, on tables that it makes in a temporary folder.

use std::time::{Duration, Instant};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use indicatif::HumanBytes;
use weir_coordinator::Settings;

use crate::Result;
use crate::arguments::Memory;
use crate::shell::Engine;

const TABLES: &str = "
    CREATE TABLE days AS
    SELECT CAST(id AS INT) AS day_id, date_add(DATE '2021-01-01', CAST(id AS INT)) AS day FROM range(1826);

    CREATE TABLE sales TBLPROPERTIES ('delta.targetFileSize' = '64k') AS
    SELECT CAST(id DIV 548 AS INT) AS day_id, CAST(id * 7919 % 8 AS INT) AS region,
           CAST(id * id % 99991 / 100 AS DECIMAL(7, 2)) AS amount
    FROM range(1000000);
    CREATE TABLE orders TBLPROPERTIES ('delta.targetFileSize' = '64k') AS
    SELECT id AS arrival, md5(CAST(id AS STRING)) AS order_id FROM range(200000)";

const JOIN: &str = "SELECT year(day) AS year, sum(amount) AS total FROM sales JOIN days USING (day_id)
  WHERE month(day) = 7 AND dayofmonth(day) = 4 GROUP BY year ORDER BY year";

const LOOKUP: &str = "SELECT arrival FROM orders WHERE order_id = '827ccb0eea8a706c4c34a16891f84e7b'";
const INDEX: &str = "CREATE INDEX by_id ON orders (order_id)";
const WRITE: &str = "CREATE OR REPLACE TABLE by_region PARTITIONED BY (region) AS
  SELECT * FROM sales WHERE amount < 300 UNION ALL SELECT * FROM sales WHERE amount >= 300";

pub(crate) async fn run() -> Result {
    let folder = tempfile::tempdir()?;
    let engine = Engine::embed(
        &folder.path().to_string_lossy(),
        &Default::default(),
        Settings::default(),
        &Memory::default(),
    )?;
    println!("Making a million sales in order of day, five years of days, and orders with random ids ...");
    rows(&engine, TABLES).await?;

    println!("\nA join that needs one day of each year:\n\n  {JOIN}\n");
    let pruning = |is_on: bool| format!("SET weir.dynamicFilePruning = {is_on}");
    compare(&engine, JOIN, [("pruning off", &pruning(false)), ("pruning on", &pruning(true))]).await?;
    println!("\nA look-up by a random id, before and after {INDEX}:\n\n  {LOOKUP}\n");
    compare(&engine, LOOKUP, [("no index", "SELECT 1"), ("with index", INDEX)]).await?;
    println!("\nA write into eight partitions:\n\n  {WRITE}\n");
    for (label, is_on) in [("off", false), ("on", true)] {
        rows(&engine, &format!("SET weir.optimizeWrite.enabled = {is_on}; {WRITE}")).await?;
        let (detail, _) = rows(&engine, "DESCRIBE DETAIL by_region").await?;
        let figure = |name| {
            Some(detail.first()?.column_by_name(name)?.as_primitive_opt::<Int64Type>()?.value(0) as u64)
        };
        let (files, bytes) =
            figure("numFiles").zip(figure("sizeInBytes")).ok_or("the table has no detail")?;
        println!("  shuffle {label:<3}  {files:>3} files of {} on average", HumanBytes(bytes / files.max(1)));
    }
    println!("\nTo query your own Delta tables: weir sql --warehouse FOLDER");
    Ok(())
}

/// Runs `query` after each of two statements, which come with their labels.
async fn compare(engine: &Engine, query: &str, steps: [(&str, &str); 2]) -> Result {
    let mut answers = Vec::new();
    for (label, statement) in steps {
        rows(engine, &format!("{statement}; {query}")).await?;
        let (answer, time) = rows(engine, query).await?;
        let done = engine.progress().await?;
        let (total, bytes) = (done.files_read + done.files_skipped, HumanBytes(done.bytes_read).to_string());
        println!(
            "  {label:<11}  {:>3} of {total} files read  {bytes:>10}  {:>7.1} ms",
            done.files_read,
            time.as_secs_f64() * 1e3
        );
        answers.push(arrow::util::pretty::pretty_format_batches(&answer)?.to_string());
    }
    if answers[0] != answers[1] {
        return Err("skipping files changed the answer, which is a bug".into());
    }
    println!("\nBoth give:\n\n  {}", answers[0].replace('\n', "\n  "));
    Ok(())
}

async fn rows(engine: &Engine, sql: &str) -> Result<(Vec<RecordBatch>, Duration)> {
    let started = Instant::now();
    Ok((engine.execute(sql).await?.batches.try_collect().await?, started.elapsed()))
}
