//! The files of a log, told apart by their names.

use std::collections::BTreeMap;

use datafusion_common::Result;
use futures::TryStreamExt;
use itertools::Itertools;
use object_store::{ObjectMeta, ObjectStoreExt};
use serde_json::Value;

use crate::storage::Location;

pub(super) const LAST_CHECKPOINT: &str = "_last_checkpoint";

#[derive(Debug, PartialEq)]
pub(crate) enum Kind {
    Commit,
    /// The commits from the file's version to `last`, as one.
    Compacted {
        last: u64,
    },
    /// One of `parts` files.
    Checkpoint {
        parts: usize,
    },
    Other,
}

/// The version and the kind of a file that lies in the log's own folder.
pub(crate) fn classify(table: &Location, file: &ObjectMeta) -> Option<(u64, Kind)> {
    parse_name(file.location.prefix_match(&table.log())?.exactly_one().ok()?.as_ref())
}

fn parse_name(name: &str) -> Option<(u64, Kind)> {
    let (version, rest) = name.split_once('.').filter(|(digits, _)| digits.len() == 20)?;
    let kind = match rest.split('.').collect_vec()[..] {
        ["json"] => Kind::Commit,
        [last, "compacted", "json"] => Kind::Compacted { last: last.parse().ok()? },
        ["checkpoint", "parquet"] | ["checkpoint", _, "json" | "parquet"] => Kind::Checkpoint { parts: 1 },
        ["checkpoint", _, parts, "parquet"] => Kind::Checkpoint { parts: parts.parse().ok()? },
        _ => Kind::Other,
    };
    Some((version.parse().ok()?, kind))
}

/// A checkpoint that has all its parts, and no empty one. Only reading it shows whether it is undamaged.
pub(super) struct Checkpoint {
    pub(super) version: u64,
    pub(super) parts: Vec<ObjectMeta>,
}

#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) commits: BTreeMap<u64, ObjectMeta>,
    /// By their first and last versions.
    pub(super) compacted: BTreeMap<(u64, u64), ObjectMeta>,
    /// Newest first.
    pub(super) checkpoints: Vec<Checkpoint>,
}

impl Listing {
    pub(crate) async fn of(table: &Location) -> Result<Self> {
        Ok(Self::new(table, table.store().list(Some(&table.log())).try_collect().await?))
    }

    /// The files of `version` and later ones.
    pub(super) async fn since(table: &Location, version: u64) -> Result<Self> {
        let files =
            table.store().list_with_offset(Some(&table.log()), &table.log().join(format!("{version:020}")));
        Ok(Self::new(table, files.try_collect().await?))
    }

    pub(super) fn new(table: &Location, files: Vec<ObjectMeta>) -> Self {
        let (mut listing, mut in_parts) = (Self::default(), BTreeMap::<_, Vec<_>>::new());
        for file in files {
            match classify(table, &file) {
                Some((version, Kind::Commit)) => {
                    listing.commits.insert(version, file);
                }
                Some((first, Kind::Compacted { last })) if first <= last && file.size > 0 => {
                    listing.compacted.insert((first, last), file);
                }
                Some((version, Kind::Checkpoint { parts })) if file.size > 0 => match parts {
                    1 => listing.checkpoints.push(Checkpoint { version, parts: vec![file] }),
                    _ => in_parts.entry((version, parts)).or_default().push(file),
                },
                _ => {}
            }
        }
        let complete = in_parts.into_iter().filter(|((_, parts), files)| files.len() == *parts);
        listing.checkpoints.extend(complete.map(|((version, _), parts)| Checkpoint { version, parts }));
        listing.checkpoints.sort_by_key(|checkpoint| std::cmp::Reverse(checkpoint.version));
        listing
    }

    /// Whether there is anything that a replay could begin with.
    pub(crate) fn has_start(&self) -> bool {
        self.commits.contains_key(&0)
            || !self.checkpoints.is_empty()
            || self.compacted.keys().any(|(first, _)| *first == 0)
    }

    pub(super) fn newest(&self) -> Option<u64> {
        let ends = self.commits.keys().chain(self.compacted.keys().map(|(_, last)| last));
        ends.chain(self.checkpoints.first().map(|it| &it.version)).max().copied()
    }
}

/// The version of the newest checkpoint, by a file that may be missing, stale or garbled.
pub(super) async fn hinted_checkpoint(table: &Location) -> Option<u64> {
    let bytes = table.store().get(&table.log().join(LAST_CHECKPOINT)).await.ok()?.bytes().await.ok()?;
    serde_json::from_slice::<Value>(&bytes).ok()?["version"].as_u64()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_those_of_the_protocol() {
        let cases = [
            ("json", Kind::Commit),
            ("00000000000000000009.compacted.json", Kind::Compacted { last: 9 }),
            ("checkpoint.parquet", Kind::Checkpoint { parts: 1 }),
            ("checkpoint.80a083e8-7026-4e79-81be-64bd76c43a11.json", Kind::Checkpoint { parts: 1 }),
            ("checkpoint.0000000002.0000000003.parquet", Kind::Checkpoint { parts: 3 }),
            ("crc", Kind::Other),
            ("json.tmp", Kind::Other),
        ];
        for (rest, kind) in cases {
            assert_eq!(parse_name(&format!("{:020}.{rest}", 7)), Some((7, kind)));
        }
        assert_eq!(parse_name("7.json"), None);
    }
}
