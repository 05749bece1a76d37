//! Turns a path or a glob into a list of files.

use datafusion_common::{Result, plan_datafusion_err, plan_err};
use futures::TryStreamExt;
use glob::{MatchOptions, Pattern};
use itertools::Itertools;
use object_store::{ObjectMeta, ObjectStoreExt};
use url::Url;
use weir_catalog::Access;
use weir_delta::text::{parse_timestamp_micros, zone_named};
use weir_delta::{Add, Location};
use weir_error::without_secrets;

use crate::committed::only_committed;
use crate::options::Options;

/// The patterns that the braces of one may stand for.
const MAX_PATTERNS: usize = 1024;

/// The options that narrow a listing.
#[derive(Default)]
pub struct Selection {
    name: Option<Glob>,
    /// If it is not set, all folders are searched, and their names are columns.
    pub(crate) is_recursive: Option<bool>,
    /// In microseconds.
    modified_after: Option<i64>,
    modified_before: Option<i64>,
}

pub struct Listing {
    /// The path up to its first wildcard.
    pub folder: Location,
    pub files: Vec<ObjectMeta>,
}

impl Selection {
    pub(crate) fn new(options: &mut Options, zone: &str) -> Result<Self> {
        let mut time = |name| {
            let parse = |text: String| {
                parse_timestamp_micros(&text, zone_named(zone))
                    .ok_or_else(|| plan_datafusion_err!("{name} must be a timestamp, not '{text}'"))
            };
            options.take(&[name]).map(parse).transpose()
        };
        Ok(Self {
            modified_after: time("modifiedAfter")?,
            modified_before: time("modifiedBefore")?,
            name: options
                .take(&["pathGlobFilter", "fileNamePattern"])
                .map(|it| Glob::new(&it))
                .transpose()?,
            is_recursive: options.flag(&["recursiveFileLookup"])?,
        })
    }

    fn takes(&self, file: &ObjectMeta) -> bool {
        let time = file.last_modified.timestamp_micros();
        self.name.as_ref().is_none_or(|it| it.matches(file.location.filename().unwrap_or_default()))
            && self.modified_after.is_none_or(|it| time > it)
            && self.modified_before.is_none_or(|it| time < it)
    }
}

/// The folder before the first wildcard of `path`, and the pattern within it.
pub fn split_at_wildcard(path: &str) -> (&str, &str) {
    let braces = alternatives_in(path).map(|it| it.start);
    match path.find(['*', '?', '[']).into_iter().chain(braces).min() {
        Some(wildcard) => {
            path[..wildcard].rfind('/').map_or((".", path), |slash| (&path[..=slash], &path[slash + 1..]))
        }
        None => (path, ""),
    }
}

/// The files that `path` names: itself, those that match it, or those under it.
pub async fn list(access: &Access, path: &str, selection: &Selection) -> Result<Listing> {
    let is_web = ["http://", "https://"].iter().any(|it| path.to_lowercase().starts_with(it));
    if path.contains("://") && (without_secrets(path) != path || (is_web && path.contains('?'))) {
        return plan_err!("a location may hold no password or query: give credentials in the environment");
    }
    // A file's own name may look like a pattern.
    if path.contains(['[', '{'])
        && let Ok(folder) = access.location(path)
        && let Ok(file) = folder.store().head(folder.root()).await
    {
        return Ok(Listing { files: Vec::from_iter(selection.takes(&file).then_some(file)), folder });
    }
    let (base, pattern) = split_at_wildcard(path);
    let folder = access.location(base)?;
    let mut files = match folder.store().head(folder.root()).await {
        Ok(file) if pattern.is_empty() => vec![file],
        _ => {
            if weir_delta::is_delta_table(&folder).await? && pattern.is_empty() {
                return plan_err!(
                    "{folder} is a Delta table, whose folder also holds removed files: query delta.`{path}`"
                );
            }
            let listed = folder.store().list(Some(folder.root())).try_collect().await?;
            let mut files = only_committed(&folder, listed).await?;
            let logs = files
                .iter()
                .filter_map(|it| Some(it.location.as_ref().split_once("/_delta_log/")?.0.to_owned()));
            let (tables, glob) = (logs.unique().collect_vec(), Glob::new(pattern.trim_end_matches('/'))?);
            files.retain(|file| {
                let relative = file.location.as_ref()[folder.root().as_ref().len()..].trim_start_matches('/');
                file.size > 0 && is_found(relative, pattern, &glob, selection)
            });
            let holds_one = |table: &&String| {
                files.iter().any(|it| it.location.as_ref().starts_with(&format!("{table}/")))
            };
            if let Some(table) = tables.iter().filter(|it| **it != folder.root().as_ref()).find(holds_one) {
                return plan_err!(
                    "{path} takes in the Delta table {table}, whose folder also holds removed files"
                );
            }
            files
        }
    };
    files.retain(|file| selection.takes(file));
    files.sort_by(|a, b| a.location.cmp(&b.location));
    for file in &files {
        access.check(&url_of(&folder, file))?;
    }
    Ok(Listing { folder, files })
}

/// A pattern that matches a folder takes what is in it. A last `*` does so only for a folder such as `day=1`,
/// since one such as `archive` is not what it means.
fn is_found(relative: &str, pattern: &str, glob: &Glob, selection: &Selection) -> bool {
    let (folders, name) = relative.rsplit_once('/').unwrap_or(("", relative));
    let is_hidden =
        |folder: &str| folder.starts_with('.') || (folder.starts_with('_') && !folder.contains('='));
    if name.starts_with(['_', '.']) || folders.split('/').any(is_hidden) {
        return false;
    }
    let is_searched = |below: &str| {
        selection.is_recursive != Some(false)
            || below.split('/').rev().skip(1).all(|folder| folder.contains('='))
    };
    if pattern.is_empty() {
        return is_searched(relative);
    }
    let is_any = pattern.rsplit('/').next() == Some("*") && selection.is_recursive != Some(true);
    let takes_folder = |slash: usize| {
        let is_meant = !is_any || relative[..slash].rsplit('/').next().is_some_and(|it| it.contains('='));
        is_meant && glob.matches(&relative[..slash]) && is_searched(&relative[slash + 1..])
    };
    (glob.matches(relative) && !pattern.ends_with('/'))
        || relative.match_indices('/').any(|it| takes_folder(it.0))
}

struct Glob(Vec<Pattern>);

impl Glob {
    fn new(text: &str) -> Result<Self> {
        let (mut pending, mut patterns) = (vec![text.replace("[^", "[!")], Vec::new());
        while let Some(next) = pending.pop() {
            match alternatives_in(&next) {
                _ if pending.len() + patterns.len() >= MAX_PATTERNS => {
                    return plan_err!("the braces of a pattern may stand for at most {MAX_PATTERNS} others");
                }
                Some(braces) => {
                    let each = next[braces.start + 1..braces.end - 1].split(',');
                    pending.extend(each.map(|it| [&next[..braces.start], it, &next[braces.end..]].concat()));
                }
                None => patterns.push(
                    Pattern::new(&next)
                        .map_err(|error| plan_datafusion_err!("{text} is no pattern: {error}"))?,
                ),
            }
        }
        Ok(Self(patterns))
    }

    fn matches(&self, path: &str) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        self.0.iter().any(|pattern| pattern.matches_with(path, options))
    }
}

/// The first braces with a comma, and no other braces, between them.
fn alternatives_in(text: &str) -> Option<std::ops::Range<usize>> {
    let braces = text.match_indices(['{', '}']).tuple_windows();
    braces
        .filter(|(a, b)| (a.1, b.1) == ("{", "}"))
        .map(|(a, b)| a.0..b.0 + 1)
        .find(|it| text[it.clone()].contains(','))
}

pub fn url_of(folder: &Location, file: &ObjectMeta) -> Url {
    let mut url = folder.url().clone();
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.clear().extend(file.location.as_ref().split('/'));
    }
    url
}

pub(crate) fn add_of(folder: &Location, file: &ObjectMeta) -> Add {
    Add {
        path: url_of(folder, file).into(),
        size: file.size,
        modification_time: file.last_modified.timestamp_millis(),
        ..Add::default()
    }
}
