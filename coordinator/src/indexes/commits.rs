//! What indexes do in a commit: they come to cover its files, and narrow its read set.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use async_trait::async_trait;
use datafusion::common::Result;
use weir_delta::{Action, FileFilter, FileIndex, PruningPredicate, Snapshot, Transaction};
use weir_index::{CoveredFile, Effort, Id, Run};

use super::jobs::Builder;
use crate::context::Context;
use crate::settings::Setting;

/// Lists segments for the files that `transaction` is about to add. That comes before the commit, so that whoever
/// sees the commit finds them covered.
pub(crate) async fn cover_new_files(context: &Context, transaction: &Transaction) {
    let written = std::mem::take(&mut *context.activity().new_keys.lock());
    let Some(table) = transaction.base.as_ref().filter(|_| !written.is_empty()) else { return };
    let added = transaction.actions.iter().filter_map(|action| match action {
        Action::Add(add) => Some(CoveredFile::id_of(&add.path, add.size, add.modification_time)),
        _ => None,
    });
    let (added, mut runs) = (added.collect::<HashSet<_>>(), HashMap::<_, Run>::new());
    for (index, run) in
        written.into_iter().filter(|(_, run)| run.files.iter().any(|it| added.contains(&it.id)))
    {
        runs.entry(index).or_default().append(run);
    }
    if !runs.is_empty()
        && let Err(error) = list(&Builder { context, name: "", table }, runs).await
    {
        tracing::warn!(table = %table.location, error = weir_error::public_text(&error), "the indexes will not cover the files of this write");
    }
}

async fn list(builder: &Builder<'_>, runs: HashMap<(Id, String), Run>) -> Result<()> {
    let (cache, table) = (builder.context.lake().indexes(), builder.table);
    let (mut segments, mut committed) = (Vec::new(), HashSet::new());
    for ((index, domain), run) in runs {
        let mut segment = builder.segment(&domain, run).await?;
        segment.is_pending = true;
        segments.push((index, segment));
    }
    if let Some(known) = cache.recent(table).await {
        for segment in known.manifest.indexes.iter().flat_map(|it| &it.segments).filter(|it| it.is_pending) {
            if known.coverage(segment, &table.files).await.is_ok_and(|it| it.live().next().is_some()) {
                committed.insert(segment.id);
            }
        }
    }
    builder.keep(segments.iter().map(|it| &it.1));
    // A statement writes anew only once it has given up the files of its last run.
    let own = segments.iter().map(|it| it.1.id).collect();
    let given_up = std::mem::replace(&mut builder.context.activity().state.lock().pending_segments, own);
    let change = |manifest: &mut weir_index::Manifest| {
        for index in &mut manifest.indexes {
            index.segments.retain(|segment| !given_up.contains(&segment.id));
            for segment in &mut index.segments {
                segment.is_pending &= !committed.contains(&segment.id);
            }
            let own = segments.iter().filter(|it| it.0 == index.id).map(|it| it.1.clone());
            index.replace(&[], &own.collect::<Vec<_>>());
        }
        Ok(())
    };
    cache.update(table, &change).await.map(drop)
}

/// Takes the files that an index rules out from a statement's read set.
pub(crate) struct ReadSet<'a> {
    context: &'a Context,
    table: Option<Arc<Snapshot>>,
}

impl<'a> ReadSet<'a> {
    pub(crate) fn new(context: &'a Context, table: Option<Arc<Snapshot>>) -> Self {
        Self { context, table: table.filter(|_| context.settings().is_on(Setting::Indexes)) }
    }
}

#[async_trait]
impl FileFilter for ReadSet<'_> {
    async fn passing(&self, read: &PruningPredicate, files: &FileIndex) -> BooleanBuffer {
        let all = BooleanBuffer::new_set(files.len());
        let Some(table) = self.table.as_ref().filter(|_| !read.equalities().is_empty()) else { return all };
        match self.context.lake().indexes().newest(table).await {
            Ok(indexes) if indexes.bear_on(read, files.layout()) => {
                indexes.look_up(read, files, &all, Effort::BelowRerun).await.selection.files()
            }
            _ => all,
        }
    }
}
