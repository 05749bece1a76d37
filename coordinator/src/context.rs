//! What one run of one statement works with: a resolver for its names, a runner for its plans,
//! and its commit.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use parking_lot::Mutex;
use weir_catalog::{Catalogs, Lake};
use weir_delta::{SetTransaction, Snapshot, Transaction};
use weir_planner::Planner;

use crate::activity::Activity;
use crate::resolver::NameResolver;
use crate::runner::Runner;
use crate::settings::Settings;

pub(crate) struct Context {
    resolver: NameResolver,
    runner: Runner,
    staged: Option<Arc<StagedChanges>>,
    set_transaction: Mutex<Option<SetTransaction>>,
}

/// The changes of a statement that runs once for each row of parameters, and the table with them applied.
pub(crate) type StagedChanges = Mutex<Option<(Transaction, Arc<Snapshot>)>>;

impl Context {
    pub(crate) fn new(resolver: NameResolver, runner: Runner) -> Self {
        Self { resolver, runner, staged: None, set_transaction: Mutex::default() }
    }

    /// For the run with one row of `parameters`. It sees the changes in `staged`, and adds its own to them.
    pub(crate) fn for_row(&self, parameters: Vec<ScalarValue>, staged: &Arc<StagedChanges>) -> Self {
        let resolver = self.resolver.with_parameters(parameters);
        if let Some((_, table)) = &*staged.lock() {
            resolver.pin(table.clone());
        }
        Self { staged: Some(staged.clone()), ..Self::new(resolver, self.runner.without_reports()) }
    }

    pub(crate) fn resolver(&self) -> &NameResolver {
        &self.resolver
    }

    pub(crate) fn catalogs(&self) -> &Catalogs {
        self.resolver.catalogs()
    }

    pub(crate) fn lake(&self) -> &Lake {
        self.catalogs().lake()
    }

    pub(crate) fn runner(&self) -> &Runner {
        &self.runner
    }

    pub(crate) fn planner(&self) -> &Planner {
        self.runner.planner()
    }

    pub(crate) fn settings(&self) -> &Settings {
        self.runner.settings()
    }

    pub(crate) fn activity(&self) -> &Activity {
        self.runner.activity()
    }

    pub(crate) fn zone(&self) -> &str {
        self.planner().zone()
    }

    /// Where changes gather instead of being committed, if they do.
    pub(crate) fn staged(&self) -> Option<&StagedChanges> {
        self.staged.as_deref()
    }

    /// Has the commit record `action`, so that a repetition of the statement does nothing.
    pub(crate) fn commit_with(&self, action: SetTransaction) {
        *self.set_transaction.lock() = Some(action);
    }

    pub(crate) fn set_transaction(&self) -> Option<SetTransaction> {
        self.set_transaction.lock().clone()
    }
}
