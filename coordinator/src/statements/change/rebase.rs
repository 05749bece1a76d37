//! Lets a change stand after commits that touched the same files, but none of the same rows.
//!
//! What a change does to a row depends only on that row and on the source. So if no row that the others wrote or
//! removed bears on it, it would have done the very same after them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast;
use weir_delta::{Action, Location, Snapshot, Transaction, read_deletion_vector};
use weir_error::ErrorClass;
use weir_planner::{DeltaTable, SelectedFile};
use weir_proto::split::Rows;
use weir_spark_sql::Once;

use super::{ChangePlanner, Side, conditions, is_nondeterministic, template};
use crate::write::{Difference, Fate, RowPositions, SCRATCH_NAME, Target, hide_rows};

const MAX_REBASES: usize = 100;

impl ChangePlanner<'_> {
    /// Commits `transaction`, which hides the rows `touched` of `base`.
    pub(super) async fn commit(
        &self,
        base: &Arc<Snapshot>,
        mut transaction: Transaction,
        touched: RowPositions,
    ) -> Result<()> {
        let (mut base, mut touched) = (base.clone(), touched);
        for _ in 0..MAX_REBASES {
            if !self.may_rebase(&transaction) {
                break;
            }
            let conflict = match self.target.commit(self.context, transaction.clone()).await {
                Err(error) if ErrorClass::of(&error) == ErrorClass::Conflict => error,
                other => return other,
            };
            self.context.activity().take_turn().await;
            let Some(latest) = self.target.latest_alike(self.context).await? else { return Err(conflict) };
            let Some(moved) = self.rebase(&base, &latest, &touched, &mut transaction).await? else {
                return Err(conflict);
            };
            (base, touched) = (latest, moved);
        }
        self.target.commit(self.context, transaction).await
    }

    fn may_rebase(&self, transaction: &Transaction) -> bool {
        let only_files =
            |it: &Action| matches!(it, Action::Add(_) | Action::Remove(_) | Action::ChangeFile(_));
        self.target.uses_vectors()
            && self.is_by_row.load(Relaxed)
            && self.context.staged().is_none()
            && self.context.set_transaction().is_none()
            && transaction.actions.iter().all(only_files)
    }

    /// Has `transaction` follow `latest`, if it can. Returns the rows `touched` by their files' positions there.
    async fn rebase(
        &self,
        base: &Arc<Snapshot>,
        latest: &Arc<Snapshot>,
        touched: &RowPositions,
        transaction: &mut Transaction,
    ) -> Result<Option<RowPositions>> {
        let (mut removed, mut masked) = (HashSet::new(), HashSet::new());
        for action in &transaction.actions {
            match action {
                Action::Remove(it) => removed.insert(it.path.clone()),
                Action::Add(it) => masked.insert(it.path.clone()),
                _ => false,
            };
        }
        let Difference { fates, added } = Difference::between(base, latest)?;
        let (mut hidden, mut gone, mut shared) = (RowPositions::default(), Vec::new(), Vec::new());
        for (file, fate) in fates.into_iter().enumerate().filter(|it| it.1 != Fate::Kept) {
            let path = base.files.path(file);
            let Fate::Masked(place) = fate else {
                if removed.contains(path) {
                    return Ok(None);
                }
                gone.push(SelectedFile::from(file));
                continue;
            };
            let (old, new) = (base.files.add_without_stats(file)?, latest.files.add(place)?);
            for add in [&old, &new] {
                self.context.lake().access().check_file(&base.location, add)?;
            }
            let before = read_deletion_vector(&base.location, &old).await?;
            let after = read_deletion_vector(&base.location, &new).await?;
            let own = touched.0.get(&file).filter(|rows| masked.contains(path) && rows.is_disjoint(&after));
            if !before.is_subset(&after) || removed.contains(path) && own.is_none() {
                return Ok(None);
            }
            shared.extend(own.map(|rows| (new, rows.clone())));
            hidden.0.insert(file, after - before);
        }
        // Only a source can make a row count that the statement did not change: it was not inserted again.
        if self.source.is_some() {
            gone.extend(hidden.selected_files(Rows::Only)?);
            if self.may_meet(Side::Matched, None, base, gone).await? {
                return Ok(None);
            }
        }
        let added = || added.iter().copied().map(SelectedFile::from).collect();
        let (matched, unmatched) = (&self.statement.matched, &self.statement.not_matched_by_source);
        let condition = template::any(&conditions(matched)).filter(|_| self.source.is_none());
        if self.may_meet(Side::Matched, condition, latest, added()).await?
            || !unmatched.is_empty()
                && self
                    .may_meet(Side::OnlyInTarget, template::any(&conditions(unmatched)), latest, added())
                    .await?
        {
            return Ok(None);
        }

        let paths: HashSet<String> = shared.iter().map(|(add, _)| add.path.clone()).collect();
        transaction.actions.retain(|action| match action {
            Action::Remove(it) => !paths.contains(&it.path),
            Action::Add(it) => !paths.contains(&it.path),
            _ => true,
        });
        transaction.actions.extend(shared.iter().map(|(add, _)| add.removal(true)));
        shared.retain(|(add, rows)| add.rows() != Some(add.deleted_rows() + rows.len()));
        transaction
            .actions
            .extend(hide_rows(self.context, &base.location, shared).await?.into_iter().map(Action::Add));
        transaction.base = Some(latest.clone());

        let by_path: HashMap<_, _> =
            touched.0.iter().map(|(&file, rows)| (base.files.path(file), rows)).collect();
        let moved = (0..latest.files.len())
            .filter_map(|file| Some((file, (*by_path.get(latest.files.path(file))?).clone())));
        Ok(Some(RowPositions(moved.collect())))
    }

    /// Whether a row of these `files` of `version` is on `side` and meets `condition`, or might be.
    async fn may_meet(
        &self,
        side: Side,
        condition: Option<ast::Expr>,
        version: &Arc<Snapshot>,
        files: Vec<SelectedFile>,
    ) -> Result<bool> {
        if files.is_empty() {
            return Ok(false);
        }
        let target = Target { base: Some(version.clone()), ..self.target.tracked() };
        let table = target.scan(self.context.zone())?.with_metadata_columns().with_files(files);
        let plan = self
            .query(
                vec![template::column(&self.statement.alias, weir_worker::ROW)],
                Some(side),
                table,
                condition,
            )
            .await?;
        if is_nondeterministic(&plan) || !self.is_by_row.load(Relaxed) {
            return Ok(true);
        }
        let first = LogicalPlanBuilder::from(plan).limit(0, Some(1))?.build()?;
        Ok(self.context.runner().collect(&first).await?.iter().any(|batch| batch.num_rows() > 0))
    }
}

/// How often `plan` reads `table`.
pub(super) fn reads_of(plan: &LogicalPlan, table: &Location) -> Result<usize> {
    let mut reads: usize =
        Once::all_in(plan)?.iter().map(|once| reads_of(&once.rows, table)).sum::<Result<_>>()?;
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            let is_it = |it: DeltaTable| it.name() != SCRATCH_NAME && it.location().url() == table.url();
            reads += match scan.source.get_logical_plan() {
                Some(view) => reads_of(&view, table)?,
                None => DeltaTable::of(scan).is_some_and(is_it).into(),
            };
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(reads)
}
