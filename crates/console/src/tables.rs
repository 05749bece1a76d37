//! The list of tables, and the files and the advice of one.

use arrow::array::Array;
use arrow::compute::concat;
use arrow::util::display::array_value_to_string;
use axum::Extension;
use axum::extract::{Path, Query};
use indicatif::{HumanBytes, HumanCount};
use itertools::Itertools;
use maud::{Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use url::Url;
use weir_catalog::DEFAULT_SCHEMA;
use weir_coordinator::{Advice, TableReport};
use weir_delta::{ColumnPath, FileIndex, Location, Snapshot, ZoneMaps};
use weir_spark_sql::TableName;

use crate::charts;
use crate::page::{Page, page};
use crate::visitor::Visitor;

/// The files whose ranges are drawn.
const SAMPLE_FILES: usize = 200;

fn path_of(schema: &str, name: &str) -> String {
    format!(
        "/tables/{}",
        [schema, name].map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC)).iter().join("/")
    )
}

/// The page of the table at `location`, if that is in the warehouse.
pub(crate) fn link(warehouse: &Location, location: &Url) -> Option<String> {
    let relative =
        percent_decode_str(location.as_str().strip_prefix(warehouse.url().as_str())?).decode_utf8().ok()?;
    match relative.split_terminator('/').collect_vec()[..] {
        [name] => Some(path_of(DEFAULT_SCHEMA, name)),
        [schema, name] => Some(path_of(schema.trim_end_matches(".db"), name)),
        _ => None,
    }
}

pub(crate) async fn list(Extension(visitor): Extension<Visitor>) -> Page {
    let tables = visitor.session().tables(|_| true).await?;
    Ok(page(
        "Tables",
        "Tables",
        false,
        html! {
            @if tables.is_empty() { p { "The warehouse has no tables yet." } } @else { table {
                tr { th { "Schema" } th { "Name" } }
                @for (schema, name, is_view) in &tables { tr {
                    td { (schema) }
                    td { @if *is_view { (name) span.note { " (view)" } } @else { a href=(path_of(schema, name)) { (name) } } }
                } }
            } }
        },
    ))
}

#[derive(Deserialize)]
pub(crate) struct Choice {
    column: Option<String>,
}

pub(crate) async fn show(
    Extension(visitor): Extension<Visitor>,
    Path((schema, name)): Path<(String, String)>,
    Query(choice): Query<Choice>,
) -> Page {
    let name = TableName::Named { schema: Some(schema), name };
    let TableReport { snapshot, advice, indexes, target_bytes } = visitor.session().inspect(&name).await?;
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
            }
            h2 { "Advice" }
            @if advice.is_empty() { p { "None. The files are in good shape for the joins that ran lately." } }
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
                        button { "Show" }
                    }
                    (ranges(&sample, path).unwrap_or_else(|| html! { p { "The files have no statistics for this column." } }))
                    @if sample.len() < files.len() { p.note { "An even sample of " (sample.len()) " files is drawn." } }
                }
            }
            h2 { "Columns" }
            table { @for column in &layout.columns { tr { td { (column.name) } td.note { (column.kind) } } } }
        },
    ))
}

fn advice_section(advice: &Advice) -> Markup {
    html! { section {
        h3 { (advice.problem) }
        p { (advice.evidence) }
        pre { (advice.sql) }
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
