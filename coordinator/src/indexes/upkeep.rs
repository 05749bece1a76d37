//! Covers other engines' files, merges segments, and deletes the dead ones.

use std::collections::HashSet;
use std::time::Duration;

use datafusion::common::Result;
use itertools::Itertools;
use weir_delta::{Snapshot, millis_ago};
use weir_error::ErrorClass;
use weir_index::{
    Coverage, Id, Index, Indexes, Manifest, Occasion, Places, Segment, Standing, groups_to_merge,
};

use super::jobs::Builder;
use super::status::Survey;
use crate::context::Context;

/// How long a write may take from listing its segments to its commit.
const COMMIT_TIME: Duration = Duration::from_secs(3600);
/// `OPTIMIZE` reads a segment of up to this size whole, to find damage within its pages.
const CHECKED_BYTES: u64 = 1 << 30;

/// For the table of which `known` is some version. A failure costs only speed, so it goes to the log.
pub(crate) async fn keep_up(context: &Context, name: &str, known: &Snapshot, occasion: Occasion) {
    let is_due = |index: &Index| !due_after_write(index).segments.is_empty();
    if occasion == Occasion::Write
        && !context
            .lake()
            .indexes()
            .recent(known)
            .await
            .is_some_and(|it| it.manifest.indexes.iter().any(is_due))
    {
        return;
    }
    let upkeep = Upkeep { context, name, known, occasion, patience: COMMIT_TIME };
    let done = tokio::select! {
        done = upkeep.run() => done,
        reason = context.activity().stopped() => Err(reason.into()),
    };
    if let Err(error) = done {
        tracing::warn!(
            table = name,
            error = weir_error::public_text(&error),
            "the indexes could not be kept up"
        );
    }
}

/// `index` with only the segments that have piled up, so that a write reads nothing of the others.
fn due_after_write(index: &Index) -> Index {
    let standing = |it: &Segment| Standing { entries: it.entries(), depth: it.depth(), dead: 0.0 };
    let groups = groups_to_merge(&index.segments.iter().map(standing).collect_vec(), Occasion::Write);
    Index {
        segments: groups.concat().into_iter().map(|at| index.segments[at].clone()).collect(),
        ..index.clone()
    }
}

/// Takes the keys of files that have left the table out of its indexes, and deletes the objects that are older
/// than `retention` and in no index.
pub(crate) async fn vacuum(
    context: &Context,
    name: &str,
    known: &Snapshot,
    retention: Duration,
) -> Result<()> {
    let cache = context.lake().indexes();
    let objects = match async { cache.newest(known).await?.folder.objects().await }.await {
        Ok(objects) if objects.is_empty() => return Ok(()),
        Ok(objects) => objects,
        Err(error) => {
            tracing::warn!(
                table = name,
                error = weir_error::public_text(&error),
                "the indexes cannot be read, and stay as they are"
            );
            return Ok(());
        }
    };
    let horizon = millis_ago(retention);
    Upkeep { context, name, known, occasion: Occasion::Erase, patience: retention.min(COMMIT_TIME) }
        .run()
        .await?;
    let indexes = cache.renew(known).await?;
    let listed: HashSet<Id> = indexes.manifest.indexes.iter().flat_map(Index::objects).collect();
    let dead = objects
        .iter()
        .filter(|it| !listed.contains(&it.0) && it.1.last_modified.timestamp_millis() <= horizon);
    indexes.folder.delete(dead.map(|it| it.0).collect_vec()).await
}

struct Upkeep<'a> {
    context: &'a Context,
    name: &'a str,
    known: &'a Snapshot,
    occasion: Occasion,
    /// How long the files of a pending segment are waited for.
    patience: Duration,
}

impl Upkeep<'_> {
    async fn run(&self) -> Result<()> {
        let lake = self.context.lake();
        for id in
            lake.indexes().newest(self.known).await?.manifest.indexes.iter().map(|it| it.id).collect_vec()
        {
            // In this order, or the files of a newer commit's segment would seem to have left the table.
            let indexes = lake.indexes().newest(self.known).await?;
            let table = lake.latest(&self.known.location).await?;
            let table = table.filter(|it| it.metadata.id == self.known.metadata.id);
            if let Some((index, table)) = indexes.manifest.indexes.iter().find(|it| it.id == id).zip(table) {
                self.run_for(
                    &indexes,
                    index,
                    &Builder { context: self.context, name: self.name, table: &table },
                )
                .await?;
            }
        }
        Ok(())
    }

    async fn run_for(&self, indexes: &Indexes, index: &Index, builder: &Builder<'_>) -> Result<()> {
        let (table, is_thorough) = (builder.table, self.occasion == Occasion::Optimize);
        let index = &if self.occasion == Occasion::Write { due_after_write(index) } else { index.clone() };
        let survey = Survey::of(indexes, index, table, if is_thorough { CHECKED_BYTES } else { 0 }).await?;
        let not_covered = survey.not_covered(table);
        let (mut live, dead): (Vec<_>, Vec<_>) =
            survey.whole.into_iter().partition(|it| it.1.live().next().is_some());
        let is_overdue = |it: &&Segment| !it.is_pending || it.created <= millis_ago(self.patience);
        let useless =
            dead.iter().map(|it| it.0).filter(is_overdue).chain(survey.useless).map(|it| it.id).collect_vec();
        if !useless.is_empty() {
            self.remove(index, &useless).await?;
        }
        let added = match index.key(&table.layout).filter(|_| is_thorough) {
            Some(key) => builder.cover(&key, not_covered).await?,
            None => Vec::new(),
        };
        for segment in &added {
            builder.keep([segment]);
            self.change(index, &|index| index.replace(&[], std::slice::from_ref(segment))).await?;
            let files = segment.read_files(&indexes.folder).await?;
            live.push((segment, Coverage::new(files, &table.files, &Places::of(&table.files))));
        }
        let standing = |(it, coverage): &(&Segment, Coverage)| Standing {
            entries: it.entries(),
            depth: it.depth(),
            dead: coverage.dead(),
        };
        for group in groups_to_merge(&live.iter().map(standing).collect_vec(), self.occasion) {
            let inputs = group.iter().map(|&at| live[at].0.clone()).collect_vec();
            let files = group
                .iter()
                .flat_map(|&at| live[at].1.live())
                .map(|it| *it.0)
                .unique_by(|it| it.id)
                .collect();
            let old = inputs.iter().map(|it| it.id).collect_vec();
            match builder.merge(inputs, files).await {
                Ok(merged) => {
                    builder.keep([&merged]);
                    self.change(index, &|index| index.replace(&old, std::slice::from_ref(&merged))).await?;
                }
                // Better to cover less than to keep an erased key, or to fail at each later merge too.
                Err(error) if ErrorClass::of(&error) == ErrorClass::Damaged => {
                    let useless = Survey::of(indexes, index, table, u64::MAX).await?.useless;
                    let is_erasing = self.occasion == Occasion::Erase;
                    self.remove(
                        index,
                        &if is_erasing { old } else { useless.iter().map(|it| it.id).collect() },
                    )
                    .await?;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn remove(&self, index: &Index, segments: &[Id]) -> Result<()> {
        self.change(index, &|index| index.segments.retain(|it| !segments.contains(&it.id))).await
    }

    async fn change(&self, index: &Index, change: &(dyn Fn(&mut Index) + Sync)) -> Result<()> {
        let change = |manifest: &mut Manifest| {
            if let Some(index) = manifest.indexes.iter_mut().find(|it| it.id == index.id) {
                change(index);
            }
            Ok(())
        };
        self.context.lake().indexes().update(self.known, &change).await.map(drop)
    }
}
