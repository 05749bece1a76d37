//! Decides from bounds alone which files, row groups or pages may hold a wanted row.
//!
//! Static predicates and runtime filters both become a [`Test`], and both compare through
//! [`Filter`], so there is one set of rules to keep sound.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::DurationMicrosecondArray;
use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::compute::kernels::numeric::add;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::*;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use weir_filter::{Filter, Keys, Relation};

use crate::schema::ColumnPath;

type Expr = Arc<dyn PhysicalExpr>;

/// What is known of one column in each of a list of ranges of rows. Null means unknown.
#[derive(Clone, Debug)]
pub struct Bounds {
    pub min: ArrayRef,
    pub max: ArrayRef,
    pub nulls: UInt64Array,
    /// False where the range holds nothing but nulls.
    pub has_value: BooleanBuffer,
}

impl Bounds {
    pub fn has_null(&self) -> BooleanBuffer {
        BooleanBuffer::collect_bool(self.nulls.len(), |at| self.nulls.is_null(at) || self.nulls.value(at) > 0)
    }
}

/// A list of files, row groups or pages.
pub trait Ranges {
    fn count(&self) -> usize;
    fn bounds(&self, path: &ColumnPath) -> Option<Bounds>;
    /// The column's value in each range, if it has just one.
    fn constant(&self, _column: usize) -> Option<ArrayRef> {
        None
    }
}

/// A condition on bounds that holds for every range with a wanted row.
#[derive(Clone, Debug)]
pub enum Test {
    All(Vec<Test>),
    Any(Vec<Test>),
    HasNull(ColumnPath),
    HasValue(ColumnPath),
    Passes(Term, Arc<Filter>),
    /// Whether the predicate is true must be `outcome`. Decided only where its columns are constant.
    Evaluates {
        predicate: Expr,
        schema: Arc<Schema>,
        outcome: bool,
    },
}

impl Test {
    pub const ALWAYS: Self = Self::All(Vec::new());
    pub const NEVER: Self = Self::Any(Vec::new());

    /// Keeps the ranges in which `predicate` may be true.
    pub fn may_hold(predicate: &Expr, schema: &Arc<Schema>) -> Self {
        Self::of(predicate, schema, true)
    }

    /// Keeps the ranges in which `predicate` may be false or null.
    pub fn may_fail(predicate: &Expr, schema: &Arc<Schema>) -> Self {
        Self::of(predicate, schema, false)
    }

    /// Keeps the ranges in which `key` may pass `filter`.
    pub fn may_pass(key: &Expr, schema: &Schema, filter: Arc<Filter>) -> Self {
        match Term::of(key, schema) {
            _ if filter.is_empty() && !filter.passes_null() => Self::NEVER,
            Some(term) => Self::Passes(term, filter),
            None => Self::ALWAYS,
        }
    }

    pub fn run(&self, ranges: &dyn Ranges) -> BooleanBuffer {
        let count = ranges.count();
        let verdict = match self {
            Self::All(tests) => tests.iter().map(|test| test.run(ranges)).reduce(|a, b| &a & &b),
            Self::Any(tests) => {
                Some(tests.iter().fold(BooleanBuffer::new_unset(count), |a, b| &a | &b.run(ranges)))
            }
            Self::HasNull(path) => ranges.bounds(path).map(|bounds| bounds.has_null()),
            Self::HasValue(path) => ranges.bounds(path).map(|bounds| bounds.has_value),
            Self::Passes(term, filter) => term.bounds(ranges).map(|bounds| {
                let values = &filter.test_ranges(&bounds.min, &bounds.max) & &bounds.has_value;
                if filter.passes_null() { &values | &bounds.has_null() } else { values }
            }),
            Self::Evaluates { predicate, schema, outcome } => {
                is_true(predicate, schema, ranges).map(|is_true| if *outcome { is_true } else { !&is_true })
            }
        };
        verdict.unwrap_or_else(|| BooleanBuffer::new_set(count))
    }

    /// The columns whose bounds the test looks at.
    pub fn paths(&self) -> HashSet<&ColumnPath> {
        match self {
            Self::All(tests) | Self::Any(tests) => tests.iter().flat_map(Self::paths).collect(),
            Self::HasNull(path) | Self::HasValue(path) | Self::Passes(Term { path, .. }, _) => [path].into(),
            Self::Evaluates { .. } => HashSet::new(),
        }
    }

    fn of(predicate: &Expr, schema: &Arc<Schema>, outcome: bool) -> Self {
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

    fn by_bounds(predicate: &Expr, schema: &Arc<Schema>, outcome: bool) -> Option<Self> {
        let compare = |operand: &Expr, operator: Operator, value: &ScalarValue| {
            let term = Term::of(operand, schema)
                .filter(|_| operand.data_type(schema).ok() == Some(value.data_type()))?;
            if outcome {
                return Self::compare(term, operator, value);
            }
            (!value.is_null() && operator != Operator::IsNotDistinctFrom).then_some(())?;
            let null = Self::HasNull(term.path.clone());
            Some(Self::Any(vec![null, Self::compare(term, operator.negate()?, value)?]))
        };
        let null_test = |operand: &Expr, is_null: bool| {
            let path = Term::of(operand, schema)?.path;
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
                return Self::passes(Term::of(list.expr(), schema)?, &keys, Relation::Equal);
            }
            let operator = if list.negated() { Operator::NotEq } else { Operator::Eq };
            let tests = values
                .into_iter()
                .map(|value| compare(list.expr(), operator, value))
                .collect::<Option<_>>()?;
            Some(if list.negated() == outcome { Self::All(tests) } else { Self::Any(tests) })
        } else if let Some(test) = predicate.downcast_ref::<IsNullExpr>() {
            null_test(test.arg(), true)
        } else if let Some(test) = predicate.downcast_ref::<IsNotNullExpr>() {
            null_test(test.arg(), false)
        } else if let Some(not) = predicate.downcast_ref::<NotExpr>() {
            outcome.then(|| Self::may_fail(not.arg(), schema))
        } else if let Some(like) = predicate.downcast_ref::<LikeExpr>() {
            (outcome && !like.negated() && !like.case_insensitive()).then_some(())?;
            let prefix = literal(like.pattern())?.try_as_str()??.split(['%', '_', '\\']).next()?.as_bytes();
            let term = Term::of(like.expr(), schema)?;
            let from =
                Self::passes(term.clone(), &BinaryArray::from_iter_values([prefix]), Relation::AtLeast)?;
            let end = BinaryArray::from_iter_values([[prefix, &[0xff]].concat()]);
            Some(Self::All(vec![from, Self::passes(term, &end, Relation::AtMost)?]))
        } else {
            compare(predicate, Operator::Eq, &true.into())
        }
    }

    fn compare(term: Term, operator: Operator, value: &ScalarValue) -> Option<Self> {
        let relation = match operator {
            Operator::Eq => Relation::Equal,
            Operator::IsNotDistinctFrom => Relation::NotDistinct,
            Operator::Gt => Relation::Above,
            Operator::GtEq => Relation::AtLeast,
            Operator::Lt => Relation::Below,
            Operator::LtEq => Relation::AtMost,
            Operator::NotEq => {
                let sides = [Operator::Lt, Operator::Gt].map(|side| Self::compare(term.clone(), side, value));
                return sides.into_iter().collect::<Option<_>>().map(Self::Any);
            }
            _ => return None,
        };
        Self::passes(term, &value.to_array().ok()?, relation)
    }

    fn passes(term: Term, keys: &dyn Array, relation: Relation) -> Option<Self> {
        Some(Self::Passes(term, Arc::new(Filter::new(Keys::of(keys).ok()?, relation))))
    }
}

/// A column or a struct field, under functions that keep its order and its nulls.
#[derive(Clone, Debug)]
pub struct Term {
    pub path: ColumnPath,
    kind: DataType,
    /// The functions, applied to column 0.
    function: Expr,
    /// Whether they take instants to local time, which a change of the clocks sets back by up to a day.
    is_local: bool,
}

impl Term {
    pub fn of(expr: &Expr, schema: &Schema) -> Option<Self> {
        if let Some(path) = path_of(expr) {
            return Some(Self {
                path,
                kind: expr.data_type(schema).ok()?,
                function: Arc::new(Column::new("bound", 0)),
                is_local: false,
            });
        }
        let [operand] = expr.children()[..] else { return None };
        let (from, to) = (operand.data_type(schema).ok()?, expr.data_type(schema).ok()?);
        let keeps = match expr.downcast_ref::<ScalarFunctionExpr>() {
            Some(call) => call.name() == "year" && keeps_order(&from, &DataType::Date32),
            None => expr.is::<CastExpr>() && keeps_order(&from, &to),
        };
        let inner = Self::of(operand, schema).filter(|_| keeps)?;
        let is_local = matches!(&from, DataType::Timestamp(_, zone) if !is_steady(zone));
        // The slack is added to the column itself.
        (!is_local || inner.kind.is_temporal() && inner.kind != DataType::Date32).then_some(())?;
        Some(Self {
            is_local: inner.is_local || is_local && to != from && !matches!(to, DataType::Timestamp(..)),
            function: expr.clone().with_new_children(vec![inner.function]).ok()?,
            ..inner
        })
    }

    pub fn bounds(&self, ranges: &dyn Ranges) -> Option<Bounds> {
        let bounds = ranges.bounds(&self.path)?;
        let apply = |values: &ArrayRef, days: i64| {
            let mut values = cast(values, &self.kind).ok()?;
            if self.is_local {
                values = add(&values, &DurationMicrosecondArray::new_scalar(days * 86_400_000_000)).ok()?;
            }
            let batch = RecordBatch::try_from_iter([("bound", values)]).ok()?;
            self.function.evaluate(&batch).ok()?.into_array(batch.num_rows()).ok()
        };
        Some(Bounds { min: apply(&bounds.min, -1)?, max: apply(&bounds.max, 1)?, ..bounds })
    }
}

/// Clocks that are set back run through the same local times twice.
fn is_steady(zone: &Option<Arc<str>>) -> bool {
    zone.as_deref().is_none_or(|it| it == "UTC" || it.starts_with(['+', '-']))
}

/// Whether a cast never puts a larger value before a smaller one, but for what [`Term`] allows for.
pub fn keeps_order(from: &DataType, to: &DataType) -> bool {
    use DataType::*;

    match (from, to) {
        (Utf8 | LargeUtf8 | Utf8View, Utf8 | LargeUtf8 | Utf8View) => true,
        (Float32 | Float64, _) => to == from || *to == Float64,
        (Date32, Date32 | Timestamp(..)) | (Timestamp(_, Some(_)), Timestamp(_, Some(_))) => true,
        (Timestamp(..), Date32) => true,
        (Timestamp(_, zone), Timestamp(_, other)) => is_steady(zone) && is_steady(other),
        _ => from.is_numeric() && to.is_numeric(),
    }
}

fn path_of(expr: &Expr) -> Option<ColumnPath> {
    if let Some(column) = expr.downcast_ref::<Column>() {
        return Some(column.index().into());
    }
    let call = expr.downcast_ref::<ScalarFunctionExpr>().filter(|call| call.name() == "get_field")?;
    let (base, names) = call.args().split_first()?;
    let mut path = path_of(base)?;
    for name in names {
        path.fields.push(literal(name)?.try_as_str()??.into());
    }
    Some(path)
}

fn literal(expr: &Expr) -> Option<&ScalarValue> {
    expr.downcast_ref::<Literal>().map(Literal::value)
}

fn is_true(predicate: &Expr, schema: &Schema, ranges: &dyn Ranges) -> Option<BooleanBuffer> {
    let used: Vec<usize> = collect_columns(predicate).iter().map(Column::index).collect();
    let column = |&at: &usize| {
        let field = schema.fields().get(at)?;
        Some((field.name(), cast(&ranges.constant(at)?, field.data_type()).ok()?))
    };
    let batch = RecordBatch::try_from_iter(used.iter().map(column).collect::<Option<Vec<_>>>()?).ok()?;
    let renumbered = predicate.clone().transform_up(|expr| {
        let Some(column) = expr.downcast_ref::<Column>() else { return Ok(Transformed::no(expr)) };
        let at = used.iter().position(|at| *at == column.index()).unwrap_or_default();
        Ok(Transformed::yes(Arc::new(Column::new(column.name(), at)) as Expr))
    });
    let values = renumbered.ok()?.data.evaluate(&batch).ok()?.into_array(ranges.count()).ok()?;
    let values = values.as_boolean_opt()?;
    Some(values.nulls().map_or_else(|| values.values().clone(), |valid| values.values() & valid.inner()))
}

/// The rank of each of some bounds. Nulls come first.
pub fn ranks(values: &dyn Array, descending: bool) -> Result<Vec<u32>, arrow::error::ArrowError> {
    let kind = if values.data_type().is_string() { &DataType::LargeUtf8 } else { values.data_type() };
    arrow::compute::rank(
        &cast(values, kind)?,
        Some(arrow::compute::SortOptions { descending, nulls_first: true }),
    )
}
