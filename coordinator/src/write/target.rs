//! The table that a statement writes to, as it will be after the statement.

use std::sync::Arc;

use datafusion::common::{Result, internal_err, plan_err};
use itertools::Itertools;
use weir_delta::{
    Action, Add, ColumnPath, CommitResult, DomainMetadata, Layout, Location, Metadata, Ownership, Protocol,
    Snapshot, TargetSizes, Transaction, adaptive_target, format_size, keys,
};
use weir_error::ErrorClass;
use weir_index::{Indexes, Occasion};
use weir_planner::DeltaTable;
use weir_spark_sql::TableName;

use crate::context::Context;
use crate::indexes;
use crate::settings::{Setting, Settings};

const MAX_CLUSTERING_COLUMNS: usize = 4;

#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) name: String,
    pub(crate) location: Location,
    /// `None` if the statement creates the table.
    pub(crate) base: Option<Arc<Snapshot>>,
    pub(crate) metadata: Metadata,
    pub(crate) protocol: Protocol,
    pub(crate) layout: Arc<Layout>,
    pub(crate) clustering: Vec<ColumnPath>,
    /// For its scans.
    pub(crate) indexes: Option<Indexes>,
}

impl Target {
    pub(crate) async fn open(context: &Context, name: &TableName) -> Result<(Self, Arc<Snapshot>)> {
        let snapshot = context.resolver().snapshot_to_modify(name).await?;
        let indexes = context.lake().indexes().recent(&snapshot).await;
        Ok((Self { indexes, ..Self::of(&name.to_string(), &snapshot)? }, snapshot))
    }

    pub(crate) fn of(name: &str, snapshot: &Arc<Snapshot>) -> Result<Self> {
        snapshot
            .protocol
            .check_writable()
            .and_then(|()| snapshot.location.ownership().check_writable())
            .map_err(|error| error.context(format!("cannot write to {name}")))?;
        Ok(Self {
            name: name.into(),
            location: snapshot.location.clone(),
            base: Some(snapshot.clone()),
            metadata: snapshot.metadata.clone(),
            protocol: snapshot.protocol.clone(),
            layout: snapshot.layout.clone(),
            clustering: snapshot.clustering()?,
            indexes: None,
        })
    }

    /// The table's newest version, unless its definition is no longer the one that the statement found.
    pub(crate) async fn latest_alike(&self, context: &Context) -> Result<Option<Arc<Snapshot>>> {
        let (Some(base), Some(latest)) = (&self.base, context.lake().latest(&self.location).await?) else {
            return Ok(None);
        };
        Ok((base.metadata == latest.metadata && base.protocol == latest.protocol)
            .then(|| latest.in_zone(base.files.zone())))
    }

    /// A table with a new definition, after checking it.
    pub(crate) fn define(
        name: &str,
        location: &Location,
        base: Option<Arc<Snapshot>>,
        mut metadata: Metadata,
        cluster_by: &[Vec<String>],
    ) -> Result<Self> {
        metadata.name_tracked_columns();
        let before = base.as_ref().map(|base| base.protocol.clone()).unwrap_or_default();
        let protocol = before.upgraded_for(&mut metadata, !cluster_by.is_empty());
        protocol.check_writable()?;
        let layout = Arc::new(Layout::of(&metadata)?);
        if !layout.partitions.iter().all_unique()
            || (layout.partitions.len() == layout.columns.len() && !layout.columns.is_empty())
        {
            return plan_err!(
                "a table needs a column that it is not partitioned by, and no partition column twice"
            );
        }
        if let Some(column) =
            layout.partitions.iter().map(|&at| &layout.columns[at]).find(|it| it.kind.is_composite())
        {
            return plan_err!(
                "a table cannot be partitioned by {}, which is of type {}",
                column.name,
                column.kind
            );
        }
        if let Some(column) = layout
            .partitions
            .iter()
            .map(|&at| &layout.columns[at])
            .find(|it| weir_delta::Identity::of(it).is_some())
        {
            return plan_err!("a table cannot be partitioned by the identity column {}", column.name);
        }
        if !layout.partitions.is_empty() && !cluster_by.is_empty() {
            return plan_err!("a table cannot have both CLUSTER BY and PARTITIONED BY");
        }
        if cluster_by.len() > MAX_CLUSTERING_COLUMNS {
            return plan_err!(
                "CLUSTER BY takes at most {MAX_CLUSTERING_COLUMNS} columns, not {}",
                cluster_by.len()
            );
        }
        let mut target = Self {
            name: name.into(),
            location: location.clone(),
            base,
            metadata,
            protocol,
            layout,
            clustering: Vec::new(),
            indexes: None,
        };
        target.clustering = target.ordering_columns("CLUSTER BY", cluster_by)?;
        Ok(target)
    }

    /// The columns that `clause` names, if files can be ordered and skipped by them.
    pub(crate) fn ordering_columns(&self, clause: &str, names: &[Vec<String>]) -> Result<Vec<ColumnPath>> {
        let with_stats = self.layout.stats_columns(&self.metadata.configuration);
        let mut columns = Vec::new();
        for name in names {
            let shown = name.join(".");
            let Some(path) = column_path(&self.layout, name).map_err(|error| error.context(clause))? else {
                return plan_err!("{clause}: there is no column {shown}");
            };
            let steps = self.layout.walk(&path).unwrap_or_default();
            let problem = match steps.last() {
                _ if self.layout.partitions.contains(&path.column) => "is a partition column",
                _ if columns.contains(&path) => "is named twice",
                Some(leaf) if leaf.kind.is_composite() || leaf.kind.is("binary") => {
                    "has a type without statistics"
                }
                _ if !with_stats.contains(&path) => "has no statistics; see delta.dataSkippingNumIndexedCols",
                _ => "",
            };
            if !problem.is_empty() {
                return plan_err!("{clause} cannot use {shown}, which {problem}");
            }
            columns.push(path);
        }
        Ok(columns)
    }

    /// The clustering columns by name.
    pub(crate) fn cluster_by(&self) -> Vec<Vec<String>> {
        let names = |path: &ColumnPath| {
            [self.layout.columns[path.column].name.clone()].into_iter().chain(path.fields.clone()).collect()
        };
        self.clustering.iter().map(names).collect()
    }

    /// This table with its hidden row ids as further columns, for a write that moves rows to other files.
    pub(crate) fn tracked(&self) -> Self {
        Self { layout: Arc::new(self.layout.with_tracked(&self.metadata)), ..self.clone() }
    }

    /// The table as the statement found it.
    pub(crate) fn scan(&self, zone: &str) -> Result<DeltaTable> {
        match &self.base {
            Some(base) => Ok(DeltaTable::new(&self.name, &Arc::new(base.with_layout(&self.layout)), zone)?
                .with_indexes(self.indexes.clone())),
            None => internal_err!("a table that is being created has no rows"),
        }
    }

    pub(crate) fn sizes(
        &self,
        settings: &Settings,
        target: Setting,
        minimum: Option<Setting>,
    ) -> Result<TargetSizes> {
        TargetSizes::choose(
            &self.metadata.configuration,
            settings.amount(target),
            minimum.and_then(|it| settings.optional(it)),
        )
    }

    /// Evaluates the adaptive target for a table of `bytes`. Returns whether the metadata changed.
    pub(crate) fn update_adaptive_target(&mut self, settings: &Settings, bytes: u64) -> Result<bool> {
        let bounds = (settings.amount(Setting::AdaptiveMinimum), settings.amount(Setting::AdaptiveMaximum));
        if bounds.0 > bounds.1 {
            return plan_err!(
                "targetFileSize.adaptive.minFileSize is above targetFileSize.adaptive.maxFileSize"
            );
        }
        let properties = &mut self.metadata.configuration;
        let adapted = adaptive_target(
            bytes,
            properties.size(keys::ADAPTIVE_TARGET)?,
            bounds,
            settings.is_on(Setting::AdaptiveStop),
        );
        if let Some(bytes) = adapted {
            properties.insert(keys::ADAPTIVE_TARGET, format_size(bytes));
        }
        Ok(adapted.is_some())
    }

    pub(crate) fn uses_vectors(&self) -> bool {
        self.metadata.configuration.is_on(keys::DELETION_VECTORS) && self.protocol.has("deletionVectors")
    }

    pub(crate) fn check_removable(&self) -> Result<()> {
        if self.base.as_ref().is_some_and(|base| base.metadata.configuration.is_on(keys::APPEND_ONLY)) {
            return plan_err!(
                "rows of {} cannot be changed or removed: {} is set",
                self.name,
                keys::APPEND_ONLY
            );
        }
        Ok(())
    }

    /// A transaction with whatever has changed in the definition.
    pub(crate) fn transaction(&self, operation: &'static str) -> Result<Transaction> {
        let mut transaction = Transaction::new(&self.location, self.base.as_ref(), operation);
        let base = self.base.as_deref();
        if base.is_none_or(|base| base.protocol != self.protocol) {
            transaction.actions.push(Action::Protocol(self.protocol.clone()));
        }
        if base.is_none_or(|base| base.metadata != self.metadata) {
            transaction.actions.push(Action::Metadata(self.metadata.clone()));
        }
        let before = base
            .map(|base| base.clustering().map(|columns| DomainMetadata::clustering(&base.layout, &columns)))
            .transpose()?;
        let (before, after) = (
            before.unwrap_or(DomainMetadata::clustering(&self.layout, &[])),
            DomainMetadata::clustering(&self.layout, &self.clustering),
        );
        if before.configuration != after.configuration {
            transaction.actions.push(Action::DomainMetadata(after));
        }
        Ok(transaction)
    }

    /// Commits a change of rows, then compacts the partitions that it wrote to, and the indexes.
    pub(crate) async fn commit(&self, context: &Context, mut transaction: Transaction) -> Result<()> {
        transaction.reads.extend(context.runner().read_set_of(&self.location));
        if let (Some(staged), Some(base)) = (context.staged(), &self.base) {
            if base.metadata != self.metadata {
                return plan_err!(
                    "a statement with several rows of parameters cannot change the table's definition"
                );
            }
            let after = Arc::new(base.with_changes(transaction.actions.clone())?);
            let mut staged = staged.lock();
            *staged = Some((
                staged.take().map_or(transaction.clone(), |(earlier, _)| earlier.followed_by(transaction)),
                after,
            ));
            return Ok(());
        }
        transaction.actions.extend(context.set_transaction().map(Action::SetTransaction));
        if transaction.actions.is_empty() {
            return Ok(());
        }
        let written = transaction
            .actions
            .iter()
            .filter_map(|it| if let Action::Add(add) = it { Some(add.clone()) } else { None });
        let written = written.collect_vec();
        let _committing = context.activity().commit_lock.lock().await;
        commit_now(context, transaction).await?;
        let is_wanted = context
            .settings()
            .flag(Setting::AutoCompact)
            .unwrap_or(self.metadata.configuration.is_on(keys::AUTO_COMPACT));
        let compact = async {
            tokio::select! {
                result = super::compaction::auto_compact(context, self, &written) => result,
                reason = context.activity().stopped() => Err(reason.into()),
            }
        };
        if !matches!(self.location.ownership(), Ownership::Storage) {
            return Ok(());
        }
        if is_wanted && let Err(error) = compact.await {
            tracing::warn!(
                table = self.name,
                error = weir_error::public_text(&error),
                "the write stands, but auto compaction failed"
            );
        }
        if let Some(base) = &self.base {
            indexes::keep_up(context, &self.name, base, Occasion::Write).await;
        }
        Ok(())
    }
}

/// The path that `names` spell in any letter case, or `None` if its column has no such field.
pub(crate) fn column_path(layout: &Layout, names: &[String]) -> Result<Option<ColumnPath>> {
    let column = layout.find(&names[0])?;
    let steps = layout.walk(&ColumnPath { column, fields: names[1..].into() });
    Ok(steps
        .map(|steps| ColumnPath { column, fields: steps[1..].iter().map(|it| it.name.clone()).collect() }))
}

/// A conflict becomes an error, which makes the session run the statement again.
pub(crate) async fn commit_now(context: &Context, mut transaction: Transaction) -> Result<u64> {
    transaction.check_owner()?;
    let extra_info = [
        ("userName", context.activity().user.as_str()),
        ("userMetadata", context.settings().text(Setting::UserMetadata)),
    ];
    transaction
        .extra_info
        .extend(extra_info.into_iter().filter(|it| !it.1.is_empty()).map(|(name, text)| (name, text.into())));
    transaction.metrics.insert("executionTimeMs", context.activity().elapsed().as_millis() as u64);
    indexes::cover_new_files(context, &transaction).await;
    let read_set = indexes::ReadSet::new(context, transaction.base.clone());
    // Unless the commit is known to have failed, its files must stay.
    let (activity, paths) = (context.activity(), paths_in(&transaction)?);
    let files = activity.leftovers.lock().take(paths.iter().map(String::as_str));
    match transaction.commit(&read_set).await? {
        CommitResult::Committed(version) => {
            activity.state.lock().pending_segments.clear();
            Ok(version)
        }
        CommitResult::Conflicted(conflict) => {
            activity.leftovers.lock().extend(files);
            activity.state.lock().lost_to_compaction = conflict.is_compaction;
            Err(ErrorClass::Conflict.error(conflict))
        }
        CommitResult::TableGone(error) => {
            activity.leftovers.lock().extend(files);
            Err(error)
        }
    }
}

/// The files that `transaction` makes part of its table.
fn paths_in(transaction: &Transaction) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    for action in &transaction.actions {
        match action {
            Action::Add(add) => {
                paths.push(add.path.clone());
                paths.extend(vector_file(&transaction.location, add)?);
            }
            Action::ChangeFile(file) => paths.push(file.path.clone()),
            Action::CommitInfo(_)
            | Action::Protocol(_)
            | Action::Metadata(_)
            | Action::DomainMetadata(_)
            | Action::Remove(_)
            | Action::SetTransaction(_)
            | Action::Sidecar(_) => {}
        }
    }
    Ok(paths)
}

pub(super) fn vector_file(table: &Location, add: &Add) -> Result<Option<String>> {
    Ok(add.deletion_vector.as_ref().map(|vector| vector.url(table)).transpose()?.flatten().map(Into::into))
}
