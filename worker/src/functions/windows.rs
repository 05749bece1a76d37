//! Window functions whose whole meaning is in their names.
//!
//! A plan's encoding leaves out `IGNORE NULLS`, and that the optimizer has reversed a window to spare a sort.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::logical_expr::function::{ExpressionArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{LimitEffect, PartitionEvaluator, Signature, WindowUDF, WindowUDFImpl};
use datafusion::physical_expr::PhysicalExprRef;

/// What to call in place of `function`, unless it is safe as it is. The result is never reversed.
pub fn sendable_window(function: &Arc<WindowUDF>, ignores_nulls: bool) -> Option<Arc<WindowUDF>> {
    let name = format!("weir_{}{}", function.name(), if ignores_nulls { "_ignoring_nulls" } else { "" });
    (ignores_nulls || matches!(function.name(), "lag" | "lead" | "nth_value"))
        .then(|| Arc::new(Sendable { name, inner: function.clone(), ignores_nulls }.into()))
}

pub(crate) fn window_functions() -> Vec<Arc<WindowUDF>> {
    let all = weir_spark_functions::window_functions();
    all.iter().flat_map(|it| [false, true].map(|ignores| sendable_window(it, ignores))).flatten().collect()
}

/// The name that SQL has for `function`.
pub(crate) fn name_of(function: &WindowUDF) -> &str {
    function.inner().downcast_ref::<Sendable>().map_or(function.name(), |it| it.inner.name())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sendable {
    name: String,
    inner: Arc<WindowUDF>,
    ignores_nulls: bool,
}

impl WindowUDFImpl for Sendable {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        self.inner.coerce_types(given)
    }

    fn expressions(&self, given: ExpressionArgs) -> Vec<PhysicalExprRef> {
        self.inner.expressions(given)
    }

    fn partition_evaluator(&self, call: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        let call =
            PartitionEvaluatorArgs::new(call.input_exprs(), call.input_fields(), false, self.ignores_nulls);
        self.inner.partition_evaluator_factory(call)
    }

    fn field(&self, given: WindowUDFFieldArgs) -> Result<FieldRef> {
        self.inner.field(given)
    }

    fn limit_effect(&self, given: &[PhysicalExprRef]) -> LimitEffect {
        if self.ignores_nulls { LimitEffect::Unknown } else { self.inner.inner().limit_effect(given) }
    }
}
