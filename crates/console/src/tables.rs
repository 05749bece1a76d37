//! The list of tables, and the page of a table or a view.

use arrow::array::Array;
use arrow::compute::concat;
use arrow::util::display::array_value_to_string;
use axum::Extension;
use axum::extract::{Path, Query};
use futures::future::join_all;
use indicatif::{HumanBytes, HumanCount};
use itertools::Itertools;
use maud::{Markup, html};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;
use weir_catalog::{DEFAULT_CATALOG, DEFAULT_SCHEMA, View};
use weir_coordinator::{Advice, Coordinator, RecentUse, Session, TableReport};
use weir_delta::{Column, ColumnPath, Commit, FileIndex, Snapshot, ZoneMaps};
use weir_error::Error;
use weir_spark_sql::TableName;

use crate::charts;
use crate::page::{Page, editor_link, page, path_of};
use crate::visitor::Visitor;

/// The files whose ranges are drawn.
const SAMPLE_FILES: usize = 200;
const LISTED_COMMITS: usize = 20;

/// The page of the table at `location`, if that is in a warehouse.
pub(crate) fn link(coordinator: &Coordinator, location: &Url) -> Option<String> {
    coordinator.warehouses().find_map(|(catalog, root)| {
        let relative =
            percent_decode_str(location.as_str().strip_prefix(root.url().as_str())?).decode_utf8().ok()?;
        match relative.split_terminator('/').collect_vec()[..] {
            [name] => Some(path_of("tables", catalog, DEFAULT_SCHEMA, name)),
            [schema, name] => Some(path_of("tables", catalog, schema.trim_end_matches(".db"), name)),
            _ => None,
        }
    })
}

/// Each catalog's name, and its tables or why it has not listed them.
pub(crate) async fn by_catalog(
    session: &Session,
) -> Vec<(String, Result<Vec<(String, String, bool)>, Error>)> {
    let list = |catalog: String| async move { (catalog.clone(), session.tables(&catalog, |_| true).await) };
    match session.catalogs().await {
        Ok(catalogs) => join_all(catalogs.into_iter().map(list).collect_vec()).await,
        Err(error) => vec![(session.catalog(), Err(error))],
    }
}

pub(crate) async fn list(Extension(visitor): Extension<Visitor>) -> Page {
    let catalogs = by_catalog(&visitor.session()).await;
    Ok(page(
        "Tables",
        "Tables",
        false,
        html! {
            @for (catalog, tables) in &catalogs {
                @if catalogs.len() > 1 { h2 { (catalog) } }
                @match tables {
                    Err(error) => p.error { (error) },
                    Ok(tables) if tables.is_empty() => p { "There are no tables yet." },
                    Ok(tables) => table {
                        tr { th { "Schema" } th { "Name" } }
                        @for (schema, name, is_view) in tables { tr {
                            td { (schema) }
                            td { a href=(path_of("tables", catalog, schema, name)) { (name) } @if *is_view { span.note { " (view)" } } }
                        } }
                    },
                }
            }
        },
    ))
}

#[derive(Deserialize)]
pub(crate) struct Choice {
    catalog: Option<String>,
    column: Option<String>,
}

impl Choice {
    pub(crate) fn catalog(&self) -> &str {
        self.catalog.as_deref().unwrap_or(DEFAULT_CATALOG)
    }

    pub(crate) fn table(&self, session: &Session, schema: &str, name: &str) -> TableName {
        session.name_of(self.catalog(), schema, name)
    }
}

pub(crate) async fn show(
    Extension(visitor): Extension<Visitor>,
    Path((schema, name)): Path<(String, String)>,
    Query(choice): Query<Choice>,
) -> Page {
    let session = visitor.session();
    let name = choice.table(&session, &schema, &name);
    if let Some(view) = session.view(&name).await? {
        return Ok(page("Tables", &name.to_string(), false, view_section(&session, &name, &view).await));
    }
    let TableReport { snapshot, advice, recent_use, indexes, target_bytes } = session.inspect(&name).await?;
    let commits = weir_delta::history(&snapshot, LISTED_COMMITS).await?;
    let Snapshot { files, layout, metadata, .. } = &*snapshot;
    let (clustering, partitions) =
        (snapshot.clustering()?, layout.partitions.iter().copied().map(ColumnPath::from));
    let columns =
        clustering.iter().cloned().chain(partitions).chain(layout.stats_columns(&metadata.configuration));
    let columns = columns.unique().map(|path| (layout.name_of(&path), path)).collect_vec();
    let chosen = columns.iter().find(|(name, _)| Some(name) == choice.column.as_ref()).or(columns.first());
    let sampled = (0..files.len()).step_by(files.len().div_ceil(SAMPLE_FILES).max(1));
    let sample = FileIndex::new(layout.clone(), files.zone(), sampled.map(|file| files.add(file)))?;
    Ok(page(
        "Tables",
        &name.to_string(),
        false,
        html! {
            div.status {
                span { (HumanCount(files.len() as u64)) " files, " (HumanBytes(files.bytes())) }
                span { "version " (snapshot.version) }
                @if !layout.partitions.is_empty() { span { "partitioned by " (metadata.partition_columns.join(", ")) } }
                @if !clustering.is_empty() { span { "clustered by " (clustering.iter().map(|it| layout.name_of(it)).join(", ")) } }
                (query_link(&name))
            }
            @if let Some(comment) = &metadata.description { p { (comment) } }
            h2 { "Advice" }
            @if advice.is_empty() { p { (match recent_use {
                RecentUse::None => "None. No recent join or look-up has read the files that the table has now.",
                RecentUse::SkippedMost => "None. The files are in good shape for the joins that ran lately.",
                RecentUse::ReadMost => "None. A recent join or look-up read most of the files, but neither another order nor an index would save it much.",
            }) } }
            @for advice in &advice { (advice_section(advice)) }
            @if !indexes.is_empty() {
                h2 { "Indexes" }
                table { @for index in &indexes { tr {
                    td { (index.name) }
                    td { "on " (index.column.as_deref().unwrap_or("a column that is gone")) }
                    td.note { "covers " (index.files_covered) " of " (files.len()) " files, in " (HumanBytes(index.bytes)) }
                } } }
            }
            @if !files.is_empty() {
                h2 { "File sizes" }
                (charts::sizes(files.sizes(), target_bytes))
                @if let Some((chosen, path)) = chosen {
                    h2 { "Key ranges" }
                    form {
                        select name="column" aria-label="Column" { @for (name, _) in &columns { option selected[name == chosen] { (name) } } }
                        @if let Some(catalog) = &choice.catalog { input type="hidden" name="catalog" value=(catalog); }
                        button { "Show" }
                    }
                    (ranges(&sample, path).unwrap_or_else(|| html! { p { "The files have no statistics for this column." } }))
                    @if sample.len() < files.len() { p.note { "An even sample of " (sample.len()) " files is drawn." } }
                }
            }
            (columns_section(&layout.columns))
            (history_section(&name, &commits))
        },
    ))
}

async fn view_section(session: &Session, name: &TableName, view: &View) -> Markup {
    let columns = session.columns(name).await;
    html! {
        div.status { span { "A view" } (query_link(name)) }
        @if let Some(comment) = &view.comment { p { (comment) } }
        pre { (view.sql) }
        @match columns {
            Ok(columns) => (columns_section(&columns)),
            Err(error) => p.error { (error) },
        }
    }
}

fn query_link(name: &TableName) -> Markup {
    editor_link("Query it", &format!("SELECT * FROM {} LIMIT 100", name.to_sql()))
}

fn columns_section(columns: &[Column]) -> Markup {
    html! {
        h2 { "Columns" }
        table #columns { @for column in columns { tr {
            td { (column.name) } td.note { (column.kind) } td { (column.metadata_str("comment").unwrap_or_default()) }
        } } }
    }
}

fn history_section(name: &TableName, commits: &[Commit]) -> Markup {
    html! {
        h2 { "History" }
        table #history {
            tr { th.number { "Version" } th { "Time (UTC)" } th { "Operation" } th { "User" } th { "Engine" } }
            @for commit in commits { tr {
                td.number { (commit.version) }
                td.whole { @if let Some(time) = chrono::DateTime::from_timestamp_millis(commit.timestamp) { (time.format("%Y-%m-%d %H:%M:%S")) } }
                @for field in ["operation", "userName", "engineInfo"] { td { (commit.info[field].as_str().unwrap_or_default()) } }
            } }
        }
        p { (editor_link("All of it, with each commit's figures", &format!("DESCRIBE HISTORY {}", name.to_sql()))) }
    }
}

fn advice_section(advice: &Advice) -> Markup {
    html! { section {
        h3 { (advice.problem) }
        p { (advice.evidence) }
        pre { (advice.sql) }
        p { (editor_link("Open in the editor", &advice.sql)) }
        p { "This rewrites " (HumanBytes(advice.bytes_rewritten)) ". " (advice.gain) }
        @if let Some(drawback) = &advice.drawback { p.reason { (drawback) } }
    } }
}

/// Bounds are drawn by rank, which suits every type and any skew.
fn ranges(files: &FileIndex, path: &ColumnPath) -> Option<Markup> {
    let bounds = files.bounds(path)?;
    let values = concat(&[&bounds.min, &bounds.max]).ok()?;
    let ranks = weir_delta::ranks(&values, false).ok()?;
    let known = (0..files.len()).filter(|&file| bounds.min.is_valid(file) && bounds.max.is_valid(file));
    let ends = known.map(|file| (file, files.len() + file)).collect_vec();
    let steps = ends
        .iter()
        .flat_map(|&(min, max)| [min, max])
        .sorted_by_key(|&at| ranks[at])
        .dedup_by(|&a, &b| ranks[a] == ranks[b])
        .collect_vec();
    let step = |at: usize| steps.partition_point(|&other| ranks[other] < ranks[at]);
    let label = |&at: &usize| {
        array_value_to_string(&values, at)
            .unwrap_or_default()
            .chars()
            .filter(|c| *c != char::MAX)
            .take(19)
            .collect()
    };
    let bars = ends.iter().map(|&(min, max)| (step(min), step(max))).sorted().collect_vec();
    (!bars.is_empty()).then(|| html! {
        (charts::ranges(&bars, &steps.iter().map(label).collect_vec()))
        p.note { "Each line is one file, from its least value to its greatest. Short lines in a staircase can be skipped; long ones cannot." }
    })
}
