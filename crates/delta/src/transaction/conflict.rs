//! Whether a transaction still holds after another one committed first.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt;

use arrow::buffer::BooleanBuffer;
use async_trait::async_trait;
use datafusion_common::Result;

use crate::actions::{Action, info};
use crate::file_changes::canonical_path;
use crate::index::FileIndex;
use crate::pruning::PruningPredicate;
use crate::snapshot::Snapshot;

#[derive(Clone, Debug)]
pub struct Conflict {
    version: u64,
    operation: String,
    reason: String,
    /// Whether the other commit only moved rows to other files.
    pub is_compaction: bool,
}

impl Conflict {
    pub(crate) fn new(version: u64, theirs: &[Action], reason: String) -> Self {
        let operation =
            info(theirs, "operation").and_then(|it| it.as_str()).unwrap_or("an unknown operation");
        let only_moves = |action: &Action| match action {
            Action::Add(add) => !add.data_change,
            Action::Remove(remove) => !remove.data_change,
            Action::Metadata(_) | Action::Protocol(_) => false,
            _ => true,
        };
        let is_compaction =
            theirs.iter().all(only_moves) && theirs.iter().any(|it| matches!(it, Action::Remove(_)));
        Self { version, operation: operation.into(), reason, is_compaction }
    }
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "conflict with concurrent version {} ({}), which {}",
            self.version, self.operation, self.reason
        )
    }
}

/// Knows more of what files hold than their statistics say.
#[async_trait]
pub trait FileFilter: Sync {
    /// Those of `files` that may have a row which passes `read`. All pass it by their statistics.
    async fn passing(&self, read: &PruningPredicate, files: &FileIndex) -> BooleanBuffer;
}

/// A transaction's read set and write set, to check against the commits that came first.
pub(crate) struct ConflictChecker<'a> {
    base: &'a Snapshot,
    /// The read set: passes the files that the transaction read, or would have.
    read: PruningPredicate,
    /// Those that pass it by their statistics, with their positions.
    read_paths: HashMap<Cow<'a, str>, usize>,
    removed_paths: HashSet<Cow<'a, str>>,
    domains: HashSet<&'a str>,
    applications: HashSet<&'a str>,
    changes_metadata: bool,
}

impl<'a> ConflictChecker<'a> {
    pub(crate) fn new(base: &'a Snapshot, reads: &[PruningPredicate], actions: &'a [Action]) -> Self {
        let read = PruningPredicate::Any(reads.to_vec());
        let canonical = |path| canonical_path(&base.location, path);
        let read_paths = read
            .prune(&*base.files)
            .set_indices()
            .map(|file| (canonical(base.files.path(file)), file))
            .collect();
        let mut checker = Self {
            base,
            read,
            read_paths,
            removed_paths: HashSet::new(),
            domains: HashSet::new(),
            applications: HashSet::new(),
            changes_metadata: false,
        };
        for action in actions {
            match action {
                Action::Remove(remove) => {
                    checker.removed_paths.insert(canonical(&remove.path));
                }
                Action::DomainMetadata(domain) => {
                    checker.domains.insert(&domain.domain);
                }
                Action::SetTransaction(txn) => {
                    checker.applications.insert(&txn.app_id);
                }
                Action::Metadata(_) => checker.changes_metadata = true,
                _ => {}
            }
        }
        checker
    }

    /// Why the commit `theirs` rules this transaction out, if it does.
    pub(crate) async fn conflict_with(
        &self,
        theirs: &[Action],
        filter: &dyn FileFilter,
    ) -> Result<Option<String>> {
        let is_blind = info(theirs, "isBlindAppend").and_then(|it| it.as_bool()) == Some(true);
        let adds_count =
            !is_blind || self.changes_metadata || self.base.metadata.configuration.is_serializable();
        let (mut taken, mut adds) = (Vec::new(), Vec::new());
        let took = |path: &str| format!("removed {path}, a file that this statement depends on");
        for action in theirs {
            return Ok(Some(match action {
                Action::Metadata(_) => "changed the table's metadata".into(),
                Action::Protocol(_) => "changed the table's protocol".into(),
                Action::DomainMetadata(it) if self.domains.contains(&*it.domain) => {
                    format!("changed {}", it.domain)
                }
                Action::SetTransaction(it) if self.applications.contains(&*it.app_id) => {
                    format!("also wrote as {}", it.app_id)
                }
                Action::Remove(it) => {
                    let path = canonical_path(&self.base.location, &it.path);
                    if !self.removed_paths.contains(&path) {
                        taken.extend(self.read_paths.get(&path).copied());
                        continue;
                    }
                    took(&it.path)
                }
                Action::Add(add) if add.data_change && adds_count => {
                    adds.push(Ok(add.clone()));
                    continue;
                }
                _ => continue,
            }));
        }
        let index = |files| FileIndex::new(self.base.layout.clone(), self.base.files.zone(), files);
        let added = index(adds)?;
        let matching = self.read.prune(&added);
        let suspects = taken.iter().map(|&file| self.base.files.add(file));
        let suspects = index(suspects.chain(matching.set_indices().map(|file| added.add(file))).collect())?;
        if suspects.is_empty() {
            return Ok(None);
        }
        Ok(filter.passing(&self.read, &suspects).await.set_indices().next().map(|file| {
            match suspects.path(file) {
                path if file < taken.len() => took(path),
                path => format!("added {path}, which may hold rows that this statement should see"),
            }
        }))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;
    use arrow::datatypes::DataType;
    use datafusion_physical_expr::expressions::col;
    use serde_json::json;
    use weir_filter::{Comparison, Filter, Keys};

    use super::*;
    use crate::{Add, Column, Layout, Location, Metadata, Protocol, SetTransaction, keys};

    /// Knows that these files have no key that was read.
    struct Without(&'static [&'static str]);

    #[async_trait]
    impl FileFilter for Without {
        async fn passing(&self, _: &PruningPredicate, files: &FileIndex) -> BooleanBuffer {
            (0..files.len()).map(|file| !self.0.contains(&files.path(file))).collect()
        }
    }

    fn conflicts(checker: &ConflictChecker, theirs: &[Action], filter: Without) -> bool {
        futures::executor::block_on(checker.conflict_with(theirs, &filter)).unwrap().is_some()
    }

    /// A file that holds the one key `id`.
    fn file(id: i64) -> Add {
        let stats = json!({"numRecords": 1, "minValues": {"id": id}, "maxValues": {"id": id}, "nullCount": {"id": 0}});
        Add {
            path: format!("{id}.parquet"),
            stats: Some(stats.to_string()),
            data_change: true,
            ..Add::default()
        }
    }

    fn table(isolation: &str) -> Snapshot {
        let layout =
            Layout { columns: vec![Column::new("id", &DataType::Int64).unwrap()], ..Layout::default() };
        let location = Location::parse("/t").unwrap();
        let mut table = Snapshot::unlogged(&location, &Arc::new(layout), "UTC", &[file(1), file(2)]).unwrap();
        table.metadata.configuration.insert(keys::ISOLATION, isolation.into());
        table
    }

    /// The read set of a scan for these keys.
    fn reading(table: &Snapshot, ids: &[i64]) -> Vec<PruningPredicate> {
        let schema = table.layout.schema("UTC").unwrap();
        let filter = Filter::new(Keys::of(&Int64Array::from(ids.to_vec())).unwrap(), Comparison::Equal);
        vec![PruningPredicate::may_pass(&col("id", &schema).unwrap(), &schema, Arc::new(filter))]
    }

    /// The expected values are the write conflicts of Delta Lake's two isolation levels.
    #[test]
    fn commits_conflict_as_the_isolation_level_says() {
        let txn = |app_id: &str| Action::SetTransaction(SetTransaction::new(app_id.into(), 1));
        let blind = |id| vec![Action::CommitInfo(json!({"isBlindAppend": true})), Action::Add(file(id))];
        let moved = Action::Add(Add { data_change: false, ..file(7) });
        let absolute = Add { path: "file:///t/1.parquet".into(), ..file(1) };
        // What they committed, and whether it rules out an upsert of the keys 1 and 7 under each level.
        let cases = [
            ("a blind append of another key", blind(5), [false, false]),
            ("a blind append of one of the keys", blind(7), [false, true]),
            ("an upsert of another key", vec![file(2).removal(true), Action::Add(file(5))], [false, false]),
            ("an upsert of one of the keys", vec![Action::Add(file(7))], [true, true]),
            ("a removal of a file that was read", vec![file(1).removal(true)], [true, true]),
            ("the same under an absolute path", vec![absolute.removal(true)], [true, true]),
            ("a compaction of other files", vec![file(2).removal(false), moved], [false, false]),
            ("new metadata", vec![Action::Metadata(Metadata::default())], [true, true]),
            ("a new protocol", vec![Action::Protocol(Protocol::default())], [true, true]),
            ("a write of the same application", vec![txn("job")], [true, true]),
            ("a write of another application", vec![txn("other")], [false, false]),
        ];
        for (what, theirs, expected) in cases {
            let found = ["WriteSerializable", "Serializable"].map(|isolation| {
                let (table, ours) = (table(isolation), [Action::Add(file(7)), txn("job")]);
                conflicts(
                    &ConflictChecker::new(&table, &reading(&table, &[1, 7]), &ours),
                    &theirs,
                    Without(&[]),
                )
            });
            assert_eq!(found, expected, "{what}");
        }
    }

    #[test]
    fn a_commit_that_read_nothing_depends_only_on_the_files_that_it_removes() {
        let (table, ours) = (table("Serializable"), [file(1).removal(false)]);
        let checker = ConflictChecker::new(&table, &[], &ours);
        assert!(conflicts(&checker, &[file(1).removal(true)], Without(&["1.parquet"])));
        assert!(!conflicts(&checker, &[file(2).removal(true), Action::Add(file(1))], Without(&[])));
    }

    #[test]
    fn a_file_that_an_index_rules_out_is_not_in_the_read_set() {
        let table = table("Serializable");
        let checker = ConflictChecker::new(&table, &reading(&table, &[1, 7]), &[]);
        let theirs = [file(1).removal(true), Action::Add(file(7))];
        assert!(!conflicts(&checker, &theirs, Without(&["1.parquet", "7.parquet"])));
        assert!(conflicts(&checker, &theirs, Without(&["1.parquet"])));
        assert!(conflicts(&checker, &theirs, Without(&["7.parquet"])));
    }
}
