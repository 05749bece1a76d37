//! The groups that an aggregate has met, with the state of its calls for each.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use itertools::Itertools;

use super::dense::DenseGroups;
use crate::integers::is_integer_key;

/// Rows by their parts.
#[derive(Clone)]
pub(super) struct Rows {
    pub(super) count: usize,
    pub(super) keys: Vec<ArrayRef>,
    /// For each call: its arguments, its state, or its result.
    pub(super) values: Vec<Vec<ArrayRef>>,
}

enum Numbering {
    /// Without a key.
    One,
    Dense(DenseGroups),
    Hashed(Box<dyn GroupValues>),
}

pub(super) struct Table {
    kinds: Vec<DataType>,
    numbering: Numbering,
    calls: Vec<Box<dyn GroupsAccumulator>>,
    /// The group of each of the last rows.
    pub(super) groups: Vec<usize>,
}

impl Table {
    pub(super) fn new(keys: &[ArrayRef], calls: &[Arc<AggregateFunctionExpr>]) -> Result<Self> {
        let kinds = keys.iter().map(|it| it.data_type().clone()).collect_vec();
        let numbering = match &kinds[..] {
            [] => Numbering::One,
            [kind] if is_integer_key(kind) => Numbering::Dense(DenseGroups::default()),
            _ => Numbering::Hashed(hashed(&kinds)?),
        };
        let calls = calls.iter().map(|it| it.create_groups_accumulator()).try_collect()?;
        Ok(Self { kinds, numbering, calls, groups: Vec::new() })
    }

    pub(super) fn len(&self) -> usize {
        match &self.numbering {
            Numbering::One => 1,
            Numbering::Dense(groups) => groups.len(),
            Numbering::Hashed(groups) => groups.len(),
        }
    }

    pub(super) fn is_dense(&self) -> bool {
        matches!(self.numbering, Numbering::Dense(_))
    }

    pub(super) fn bytes(&self) -> usize {
        let keys = match &self.numbering {
            Numbering::One => 0,
            Numbering::Dense(groups) => groups.bytes(),
            Numbering::Hashed(groups) => groups.size(),
        };
        keys + self.calls.iter().map(|it| it.size()).sum::<usize>()
    }

    fn intern(&mut self, rows: &Rows) -> Result<()> {
        if let Numbering::Dense(dense) = &mut self.numbering {
            if dense.intern(&rows.keys[0], &mut self.groups)? {
                return Ok(());
            }
            // Groups are numbered as they come, so those that there are keep their numbers.
            let mut groups = hashed(&self.kinds)?;
            groups.intern(&[std::mem::take(dense).into_keys(&self.kinds[0])?], &mut self.groups)?;
            self.numbering = Numbering::Hashed(groups);
        }
        match &mut self.numbering {
            Numbering::Hashed(groups) => groups.intern(&rows.keys, &mut self.groups)?,
            _ => self.groups = vec![0; rows.count],
        }
        Ok(())
    }

    /// Takes the calls' arguments, for the rows that pass each one's filter.
    pub(super) fn update(&mut self, rows: &Rows, filters: &[Option<BooleanArray>]) -> Result<()> {
        self.intern(rows)?;
        let count = self.len();
        for ((call, values), filter) in self.calls.iter_mut().zip(&rows.values).zip(filters) {
            call.update_batch(values, &self.groups, filter.as_ref(), count)?;
        }
        Ok(())
    }

    /// Takes the calls' states.
    pub(super) fn merge(&mut self, rows: &Rows) -> Result<()> {
        self.intern(rows)?;
        let count = self.len();
        for (call, states) in self.calls.iter_mut().zip(&rows.values) {
            call.merge_batch(states, &self.groups, count)?;
        }
        Ok(())
    }

    /// The states that `rows` would have if each were a group.
    pub(super) fn states_of(&self, rows: Rows, filters: &[Option<BooleanArray>]) -> Result<Rows> {
        let each = self.calls.iter().zip(&rows.values).zip(filters);
        let values = each.map(|((call, values), filter)| call.convert_to_state(values, filter.as_ref()));
        Ok(Rows { values: values.try_collect()?, ..rows })
    }

    pub(super) fn into_states(self) -> Result<Rows> {
        self.into_rows(|call| call.state(EmitTo::All))
    }

    pub(super) fn into_results(self) -> Result<Rows> {
        self.into_rows(|call| Ok(vec![call.evaluate(EmitTo::All)?]))
    }

    fn into_rows(self, emit: impl Fn(&mut dyn GroupsAccumulator) -> Result<Vec<ArrayRef>>) -> Result<Rows> {
        let count = self.len();
        let keys = match self.numbering {
            Numbering::One => Vec::new(),
            Numbering::Dense(groups) => vec![groups.into_keys(&self.kinds[0])?],
            Numbering::Hashed(mut groups) => groups.emit(EmitTo::All)?,
        };
        Ok(Rows { count, keys, values: self.calls.into_iter().map(|mut it| emit(&mut *it)).try_collect()? })
    }
}

pub(crate) fn hashed(kinds: &[DataType]) -> Result<Box<dyn GroupValues>> {
    let fields = kinds.iter().map(|kind| Field::new("", kind.clone(), true)).collect_vec();
    new_group_values(Arc::new(Schema::new(fields)), &GroupOrdering::None)
}

impl Rows {
    pub(super) fn slice(&self, start: usize, count: usize) -> Self {
        let cut = |columns: &Vec<ArrayRef>| columns.iter().map(|it| it.slice(start, count)).collect();
        Self { count, keys: cut(&self.keys), values: self.values.iter().map(cut).collect() }
    }
}
