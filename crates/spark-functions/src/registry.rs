//! The lists of all functions. Of two with one name, the later one counts.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion_common::{Result, plan_err};
use datafusion_expr::planner::ExprPlanner;
use datafusion_expr::type_coercion::functions::fields_with_udf;
use datafusion_expr::{AggregateUDF, HigherOrderUDF, ReturnFieldArgs, ScalarUDF, WindowUDF};

use crate::cast::{cast, local_date, store};
use crate::check::ensure;
use crate::udf::public_udf;
use crate::{
    aggregates, arithmetic, collections, csv, dates, floats, json, lambdas, strings, typed, variant_functions,
};

/// Spark's functions that are left to DataFusion, whose versions mean the same and which its
/// optimizer and the file index can see through.
const KEPT: [&str; 3] = ["like", "ilike", "abs"];

static SCALARS: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(|| {
    let mut all = datafusion_functions::all_default_functions();
    all.extend(datafusion_functions_nested::all_default_nested_functions());
    all.extend(
        datafusion_spark::all_default_scalar_functions().into_iter().filter(|it| !KEPT.contains(&it.name())),
    );
    all.extend(
        [
            arithmetic::all(named),
            collections::all(),
            dates::all(),
            floats::all(),
            json::all(),
            strings::all(),
            variant_functions::all(),
        ]
        .concat(),
    );
    all.extend(csv::all());
    all.extend(typed::all());
    all.extend([aggregates::listagg(), ensure(), store(), local_date(), cast(true), cast(false)]);
    all.extend(collections::overloads(&all));
    all
});

pub fn named(name: &str) -> Result<Arc<ScalarUDF>> {
    SCALARS
        .iter()
        .rfind(|it| it.name() == name)
        .map_or_else(|| plan_err!("there is no function {name}"), |it| Ok(it.clone()))
}

/// Stands in for the function `name` until its values are cast to what `common_type` gives for them.
pub fn uncoerced(
    name: &'static str,
    common_type: fn(&[DataType]) -> Option<DataType>,
) -> Result<Arc<ScalarUDF>> {
    let real = named(name)?;
    let typing = move |given: &[DataType]| {
        if name == "nullif" {
            return Some((given.to_vec(), given.first()?.clone()));
        }
        let mut kinds = given.to_vec();
        let values = kinds.get_mut(usize::from(name == "if")..)?;
        if let Some(common) = common_type(values) {
            values.fill(common);
        }
        let fields: Vec<FieldRef> = kinds.into_iter().map(|it| Field::new("", it, true).into()).collect();
        let fields = fields_with_udf(&fields, &*real).ok()?;
        let call = ReturnFieldArgs { arg_fields: &fields, scalar_arguments: &vec![None; fields.len()] };
        Some((given.to_vec(), real.return_field_from_args(call).ok()?.data_type().clone()))
    };
    let body = move |_| datafusion_common::internal_err!("the types of {name} were never settled");
    Ok(public_udf(name, typing, body).build())
}

pub(crate) fn scalars() -> Vec<Arc<ScalarUDF>> {
    SCALARS.clone()
}

pub fn higher_order_functions() -> Vec<Arc<HigherOrderUDF>> {
    [datafusion_functions_nested::all_default_higher_order_functions(), lambdas::all()].concat()
}

pub fn aggregate_functions() -> Vec<Arc<AggregateUDF>> {
    // DataFusion's `avg` also takes decimals, and `collect_list` is Weir's own.
    let of_spark = datafusion_spark::all_default_aggregate_functions()
        .into_iter()
        .filter(|it| !matches!(it.name(), "avg" | "collect_list"));
    datafusion_functions_aggregate::all_default_aggregate_functions()
        .into_iter()
        .chain(of_spark)
        .chain(aggregates::all())
        .collect()
}

pub fn window_functions() -> Vec<Arc<WindowUDF>> {
    datafusion_functions_window::all_default_window_functions()
}

/// They turn syntax such as `EXTRACT`, `SUBSTRING` and `a[i]` into calls. The first that takes a piece
/// of syntax wins.
pub fn expr_planners() -> Vec<Arc<dyn ExprPlanner>> {
    vec![
        Arc::new(datafusion_spark::planner::SparkFunctionPlanner),
        Arc::new(datafusion_functions::core::planner::CoreFunctionPlanner::default()),
        Arc::new(collections::ArrayConcatenation),
        Arc::new(datafusion_functions_nested::planner::NestedFunctionPlanner),
        Arc::new(datafusion_functions_nested::planner::FieldAccessPlanner),
        Arc::new(datafusion_functions::datetime::planner::DatetimeFunctionPlanner),
        Arc::new(datafusion_functions::unicode::planner::UnicodeFunctionPlanner),
        Arc::new(datafusion_functions_aggregate::planner::AggregateFunctionPlanner),
        Arc::new(datafusion_functions_window::planner::WindowFunctionPlanner),
    ]
}
