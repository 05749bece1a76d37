//! `weir bench run`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use serde::{Deserialize, Serialize};
use weir_client::{Client, Result, read_file};

use crate::answers;
use crate::figures::save;
use crate::queries::{Query, Source};
use crate::server::{Fetched, Server, fetch};

/// The suppliers of TPC-H at scale factor 1, for which its answers are published.
const SUPPLIERS: &str = "10000";
/// Those answers have two decimals.
const ROUNDING: f64 = 0.0051;

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    source: Source,
    /// Timed runs of each query, after one that warms the caches
    #[arg(long, env = "WEIR_RUNS", default_value = "5")]
    runs: NonZeroUsize,
    /// A folder with the right answer of each query, as NAME.csv [default: TPC-H's own, at scale factor 1]
    #[arg(long, env = "WEIR_ANSWERS", value_name = "FOLDER")]
    answers: Option<PathBuf>,
    /// Write each answer into this folder, as NAME.csv
    #[arg(long, env = "WEIR_RECORD", value_name = "FOLDER")]
    record: Option<PathBuf>,
}

#[derive(Default, Serialize)]
struct Figures {
    name: String,
    median_ms: f64,
    times_ms: Vec<f64>,
    rows: usize,
    #[serde(flatten)]
    reads: Reads,
    /// Whether there was an answer to compare with.
    checked: bool,
    error: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Reads {
    files_read: u64,
    files_skipped: u64,
    bytes_read: u64,
}

pub(crate) async fn run(server: &Server, arguments: &Arguments, json: Option<&Path>) -> Result {
    let (queries, client) = (arguments.source.queries()?, server.connect().await?);
    if let Some(folder) = &arguments.record {
        std::fs::create_dir_all(folder)?;
    }
    let has_published = queries.iter().any(|query| query.published.is_some())
        && answers::cells(&fetch(&client, "SELECT count(*) FROM supplier").await?)? == [[SUPPLIERS]];
    let width = queries.iter().map(|query| query.name.len()).max().unwrap_or(0).max(5);
    println!(
        "{:<width$} {:>10} {:>10} {:>10} {:>10} {:>13}  answer",
        "query", "median ms", "rows", "files read", "skipped", "bytes read"
    );
    let mut all = Vec::new();
    for query in &queries {
        let measured = measure(&client, query, arguments, has_published).await;
        let figures = measured.unwrap_or_else(|error| Figures {
            name: query.name.clone(),
            error: Some(error.to_string()),
            ..Figures::default()
        });
        let Figures { name, median_ms, rows, reads: Reads { files_read, files_skipped, bytes_read }, .. } =
            &figures;
        let verdict =
            figures.error.as_deref().unwrap_or(if figures.checked { "right" } else { "not checked" });
        println!(
            "{name:<width$} {median_ms:>10.1} {rows:>10} {files_read:>10} {files_skipped:>10} {bytes_read:>13}  {verdict}"
        );
        all.push(figures);
    }
    println!("{:<width$} {:>10.1}", "total", all.iter().map(|it| it.median_ms).sum::<f64>());
    save(json, &all)?;
    match all.iter().filter(|it| it.error.is_some()).count() {
        0 => Ok(()),
        failed => Err(format!("{failed} of {} queries failed or gave a wrong answer", all.len()).into()),
    }
}

async fn measure(
    client: &Client,
    query: &Query,
    arguments: &Arguments,
    has_published: bool,
) -> Result<Figures> {
    let (first, file) = (fetch(client, &query.sql).await?, format!("{}.csv", query.name));
    if let Some(folder) = &arguments.record {
        answers::record(&folder.join(&file), &first)?;
    }
    let expected = match (&arguments.answers, query.published.filter(|_| has_published)) {
        (Some(folder), _) => Some((answers::parse(&read_file(&folder.join(&file))?, b',')?, 0.0)),
        (None, Some(text)) => Some((answers::parse(text, b'|')?, ROUNDING)),
        (None, None) => None,
    };
    let check = |result: &Fetched| -> Result {
        let Some((expected, slack)) = &expected else { return Ok(()) };
        answers::difference(&answers::cells(result)?, expected, *slack)
            .map_or(Ok(()), |it| Err(format!("wrong: {it}").into()))
    };
    check(&first)?;
    let mut times_ms = Vec::new();
    for _ in 0..arguments.runs.get() {
        let result = fetch(client, &query.sql).await?;
        check(&result)?;
        times_ms.push(result.time.as_secs_f64() * 1e3);
    }
    let mut sorted = times_ms.clone();
    sorted.sort_by(f64::total_cmp);
    Ok(Figures {
        name: query.name.clone(),
        median_ms: sorted[sorted.len() / 2].midpoint(sorted[(sorted.len() - 1) / 2]),
        times_ms,
        rows: first.batches.iter().map(|batch| batch.num_rows()).sum(),
        reads: serde_json::from_slice(&client.ask("weir.Progress", Vec::new()).await?)?,
        checked: expected.is_some(),
        error: None,
    })
}
