//! Skipping for `ORDER BY .. LIMIT`: once enough rows are known, only better ones are wanted.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::{SortOptions, concat, sort_limit};
use arrow::datatypes::Schema;
use datafusion::common::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use weir_delta::{Term, Test};
use weir_filter::{Filter, Keys, Relation};

use crate::Expr;

/// Only the first `rows` rows in the order of a key are wanted, and those that tie with them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Top {
    pub rows: usize,
    pub descending: bool,
    pub nulls_first: bool,
}

impl Top {
    pub fn options(&self) -> SortOptions {
        SortOptions { descending: self.descending, nulls_first: self.nulls_first }
    }

    /// Keeps the ranges that may hold a key as good as `worst`, which is an array of one value.
    pub fn test(&self, key: &Expr, schema: &Schema, worst: &dyn Array) -> Test {
        let (Some(term), Ok(keys)) = (Term::of(key, schema), Keys::of(worst)) else { return Test::ALWAYS };
        let relation = if self.descending { Relation::AtLeast } else { Relation::AtMost };
        let nulls = Test::HasNull(term.path.clone());
        let values = Test::Passes(term, Arc::new(Filter::new(keys, relation)));
        match (self.nulls_first, worst.is_null(0)) {
            (true, _) => Test::Any(vec![values, nulls]),
            (false, false) => values,
            (false, true) => Test::ALWAYS,
        }
    }
}

/// The best keys that a task has returned so far, in order.
#[derive(Debug, Default)]
pub(super) struct Best(Mutex<Option<ArrayRef>>);

impl Best {
    pub(super) fn offer(&self, top: &Top, keys: &dyn Array) -> Result<()> {
        let first = |keys: &dyn Array| sort_limit(keys, Some(top.options()), Some(top.rows));
        let offered = first(keys)?;
        let mut best = self.0.lock();
        *best = Some(match &*best {
            Some(known) => first(&concat(&[known, &offered])?)?,
            None => offered,
        });
        Ok(())
    }

    /// The last of the wanted keys, once there are enough.
    pub(super) fn worst(&self, top: &Top) -> Option<ArrayRef> {
        let last = top.rows.checked_sub(1)?;
        self.0.lock().as_ref().filter(|best| best.len() > last).map(|best| best.slice(last, 1))
    }
}
