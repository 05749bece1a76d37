//! Decides from bounds alone which files, row groups or pages may hold a wanted row.
//!
//! Static predicates and runtime filters both become a [`PruningPredicate`], and both compare through
//! [`Filter`], so there is one set of rules to keep correct.

mod equality;
mod monotonic;
#[cfg(test)]
mod tests;
mod zone_maps;

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BinaryArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::Schema;
use datafusion_common::ScalarValue;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_expr::Operator;
use datafusion_physical_expr::PhysicalExprRef;
use datafusion_physical_expr::expressions::*;
use datafusion_physical_expr::utils::collect_columns;
use weir_filter::{Comparison, Filter, Keys};

pub use self::equality::{Equality, KeyValue};
use self::monotonic::literal;
pub use self::monotonic::{LOCAL_DATE, MonotonicExpr, is_monotonic_cast};
pub use self::zone_maps::{Bounds, ZoneMaps, ranks};
use crate::schema::ColumnPath;

/// A predicate on zone maps. It is true for every zone that holds a wanted row, and perhaps for others.
#[derive(Clone, Debug)]
pub enum PruningPredicate {
    All(Vec<PruningPredicate>),
    Any(Vec<PruningPredicate>),
    HasNull(ColumnPath),
    HasValue(ColumnPath),
    Passes(MonotonicExpr, Arc<Filter>),
    /// Whether the predicate is true must be `outcome`. Decided only where its columns are constant.
    Evaluates {
        predicate: PhysicalExprRef,
        schema: Arc<Schema>,
        outcome: bool,
    },
}

impl PruningPredicate {
    pub const ALWAYS: Self = Self::All(Vec::new());
    pub const NEVER: Self = Self::Any(Vec::new());

    /// Keeps the zones in which `predicate` may be true.
    pub fn may_hold(predicate: &PhysicalExprRef, schema: &Arc<Schema>) -> Self {
        Self::of(predicate, schema, true)
    }

    /// Keeps the zones in which `predicate` may be false or null.
    pub fn may_fail(predicate: &PhysicalExprRef, schema: &Arc<Schema>) -> Self {
        Self::of(predicate, schema, false)
    }

    /// Keeps the zones in which `key` may pass `filter`.
    pub fn may_pass(key: &PhysicalExprRef, schema: &Schema, filter: Arc<Filter>) -> Self {
        match MonotonicExpr::of(key, schema) {
            _ if filter.is_empty() && !filter.passes_null() => Self::NEVER,
            Some(monotonic) => Self::Passes(monotonic, filter),
            None => Self::ALWAYS,
        }
    }

    pub fn prune(&self, zones: &dyn ZoneMaps) -> BooleanBuffer {
        let count = zones.count();
        let verdict = match self {
            Self::All(children) => children.iter().map(|child| child.prune(zones)).reduce(|a, b| &a & &b),
            Self::Any(children) => {
                Some(children.iter().fold(BooleanBuffer::new_unset(count), |a, b| &a | &b.prune(zones)))
            }
            Self::HasNull(path) => zones.bounds(path).map(|bounds| bounds.has_null()),
            Self::HasValue(path) => zones.bounds(path).map(|bounds| bounds.has_value),
            Self::Passes(monotonic, filter) => monotonic.bounds(zones).map(|bounds| {
                let mut values = &filter.test_ranges(&bounds.min, &bounds.max) & &bounds.has_value;
                if let Some(holding) = self.as_equality().and_then(|equality| zones.may_hold(&equality)) {
                    values = &values & &holding;
                }
                if filter.passes_null() { &values | &bounds.has_null() } else { values }
            }),
            Self::Evaluates { predicate, schema, outcome } => {
                is_true(predicate, schema, zones).map(|is_true| if *outcome { is_true } else { !&is_true })
            }
        };
        verdict.unwrap_or_else(|| BooleanBuffer::new_set(count))
    }

    pub fn as_equality(&self) -> Option<Equality<'_>> {
        if let Self::Passes(key, filter) = self { Equality::of(key, filter) } else { None }
    }

    /// Those within it, from left to right.
    pub fn equalities(&self) -> Vec<Equality<'_>> {
        match self {
            Self::All(children) | Self::Any(children) => children.iter().flat_map(Self::equalities).collect(),
            leaf => leaf.as_equality().into_iter().collect(),
        }
    }

    /// The columns whose bounds the predicate reads.
    pub fn paths(&self) -> HashSet<&ColumnPath> {
        match self {
            Self::All(children) | Self::Any(children) => children.iter().flat_map(Self::paths).collect(),
            Self::HasNull(path) | Self::HasValue(path) | Self::Passes(MonotonicExpr { path, .. }, _) => {
                [path].into()
            }
            Self::Evaluates { .. } => HashSet::new(),
        }
    }

    fn of(predicate: &PhysicalExprRef, schema: &Arc<Schema>, outcome: bool) -> Self {
        if let Some(binary) = predicate.downcast_ref::<BinaryExpr>()
            && matches!(binary.op(), Operator::And | Operator::Or)
        {
            let sides = [binary.left(), binary.right()].map(|side| Self::of(side, schema, outcome)).into();
            return if (*binary.op() == Operator::And) == outcome {
                Self::All(sides)
            } else {
                Self::Any(sides)
            };
        }
        let exact = Self::Evaluates { predicate: predicate.clone(), schema: schema.clone(), outcome };
        Self::All([Some(exact), Self::by_bounds(predicate, schema, outcome)].into_iter().flatten().collect())
    }

    fn by_bounds(predicate: &PhysicalExprRef, schema: &Arc<Schema>, outcome: bool) -> Option<Self> {
        let compare = |operand: &PhysicalExprRef, operator: Operator, value: &ScalarValue| {
            let monotonic = MonotonicExpr::of(operand, schema)
                .filter(|_| operand.data_type(schema).ok() == Some(value.data_type()))?;
            if outcome {
                return Self::compare(monotonic, operator, value);
            }
            (!value.is_null() && operator != Operator::IsNotDistinctFrom).then_some(())?;
            let null = Self::HasNull(monotonic.path.clone());
            Some(Self::Any(vec![null, Self::compare(monotonic, operator.negate()?, value)?]))
        };
        let null_check = |operand: &PhysicalExprRef, is_null: bool| {
            let path = MonotonicExpr::of(operand, schema)?.path;
            Some(if is_null == outcome { Self::HasNull(path) } else { Self::HasValue(path) })
        };
        if let Some(value) = literal(predicate) {
            Some(if (*value == ScalarValue::from(true)) == outcome { Self::ALWAYS } else { Self::NEVER })
        } else if let Some(binary) = predicate.downcast_ref::<BinaryExpr>() {
            match (literal(binary.left()), literal(binary.right())) {
                (_, Some(value)) => compare(binary.left(), *binary.op(), value),
                (Some(value), _) => compare(binary.right(), binary.op().swap()?, value),
                _ => None,
            }
        } else if let Some(list) = predicate.downcast_ref::<InListExpr>() {
            let values: Vec<_> = list.list().iter().map(literal).collect::<Option<_>>()?;
            if outcome && !list.negated() {
                let keys = ScalarValue::iter_to_array(values.into_iter().cloned()).ok()?;
                (list.expr().data_type(schema).ok()? == *keys.data_type()).then_some(())?;
                return Self::passes(MonotonicExpr::of(list.expr(), schema)?, &keys, Comparison::Equal);
            }
            let operator = if list.negated() { Operator::NotEq } else { Operator::Eq };
            let children = values
                .into_iter()
                .map(|value| compare(list.expr(), operator, value))
                .collect::<Option<_>>()?;
            Some(if list.negated() == outcome { Self::All(children) } else { Self::Any(children) })
        } else if let Some(check) = predicate.downcast_ref::<IsNullExpr>() {
            null_check(check.arg(), true)
        } else if let Some(check) = predicate.downcast_ref::<IsNotNullExpr>() {
            null_check(check.arg(), false)
        } else if let Some(not) = predicate.downcast_ref::<NotExpr>() {
            outcome.then(|| Self::may_fail(not.arg(), schema))
        } else if let Some(like) = predicate.downcast_ref::<LikeExpr>() {
            (outcome && !like.negated() && !like.case_insensitive()).then_some(())?;
            let prefix = literal(like.pattern())?.try_as_str()??.split(['%', '_', '\\']).next()?.as_bytes();
            let monotonic = MonotonicExpr::of(like.expr(), schema)?;
            let from =
                Self::passes(monotonic.clone(), &BinaryArray::from_iter_values([prefix]), Comparison::GtEq)?;
            let end = BinaryArray::from_iter_values([[prefix, &[0xff]].concat()]);
            Some(Self::All(vec![from, Self::passes(monotonic, &end, Comparison::LtEq)?]))
        } else {
            compare(predicate, Operator::Eq, &true.into())
        }
    }

    fn compare(monotonic: MonotonicExpr, operator: Operator, value: &ScalarValue) -> Option<Self> {
        let comparison = match operator {
            Operator::Eq => Comparison::Equal,
            Operator::IsNotDistinctFrom => Comparison::NotDistinct,
            Operator::Gt => Comparison::Gt,
            Operator::GtEq => Comparison::GtEq,
            Operator::Lt => Comparison::Lt,
            Operator::LtEq => Comparison::LtEq,
            Operator::NotEq => {
                let sides =
                    [Operator::Lt, Operator::Gt].map(|side| Self::compare(monotonic.clone(), side, value));
                return sides.into_iter().collect::<Option<_>>().map(Self::Any);
            }
            _ => return None,
        };
        Self::passes(monotonic, &value.to_array().ok()?, comparison)
    }

    fn passes(monotonic: MonotonicExpr, keys: &dyn Array, comparison: Comparison) -> Option<Self> {
        Some(Self::Passes(monotonic, Arc::new(Filter::new(Keys::of(keys).ok()?, comparison))))
    }
}

fn is_true(predicate: &PhysicalExprRef, schema: &Schema, zones: &dyn ZoneMaps) -> Option<BooleanBuffer> {
    let used: Vec<usize> = collect_columns(predicate).iter().map(Column::index).collect();
    let column = |&at: &usize| {
        let field = schema.fields().get(at)?;
        Some((field.name(), cast(&zones.constant(at)?, field.data_type()).ok()?))
    };
    let batch = RecordBatch::try_from_iter(used.iter().map(column).collect::<Option<Vec<_>>>()?).ok()?;
    let renumbered = predicate.clone().transform_up(|expr| {
        let Some(column) = expr.downcast_ref::<Column>() else { return Ok(Transformed::no(expr)) };
        let at = used.iter().position(|at| *at == column.index()).unwrap_or_default();
        Ok(Transformed::yes(Arc::new(Column::new(column.name(), at)) as PhysicalExprRef))
    });
    let values = renumbered.ok()?.data.evaluate(&batch).ok()?.into_array(zones.count()).ok()?;
    let values = values.as_boolean_opt()?;
    Some(values.nulls().map_or_else(|| values.values().clone(), |valid| values.values() & valid.inner()))
}
