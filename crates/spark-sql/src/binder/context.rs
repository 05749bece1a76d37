//! What a statement's SQL means beside its text and its tables.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion_common::config::{ConfigOptions, SqlParserOptions};
use datafusion_common::{DFSchema, Result, ScalarValue};
use datafusion_expr::Expr;
use datafusion_expr::execution_props::ExecutionProps;
use datafusion_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion_expr::planner::ExprPlanner;
use datafusion_expr::registry::FunctionRegistry;
use datafusion_expr::simplify::SimplifyContext;
use datafusion_optimizer::simplify_expressions::ExprSimplifier;
use datafusion_physical_expr::create_physical_expr;

use super::operators::Operators;
use crate::analyzer::coerce;
use crate::variables::Variables;

/// The options with which DataFusion plans SQL as Spark does.
pub fn parser_options() -> SqlParserOptions {
    SqlParserOptions {
        parse_float_as_decimal: true,
        default_null_ordering: "nulls_min".into(),
        enable_ident_normalization: false,
        // In Spark a subquery keeps its order, as for a `LIMIT` around it.
        enable_subquery_sort_elimination: false,
        ..SqlParserOptions::default()
    }
}

#[derive(Clone)]
pub struct SqlContext {
    pub(super) functions: Arc<dyn FunctionRegistry + Send + Sync>,
    pub(super) options: Arc<ConfigOptions>,
    pub(super) expr_planners: Vec<Arc<dyn ExprPlanner>>,
    pub(super) parameters: Vec<ScalarValue>,
    pub(super) variables: Arc<Variables>,
    properties: ExecutionProps,
    has_evaluated: Arc<AtomicBool>,
}

impl SqlContext {
    /// `properties` has the statement's start, and options with the session's zone and [`parser_options`].
    pub fn new(
        functions: Arc<dyn FunctionRegistry + Send + Sync>,
        properties: ExecutionProps,
        parameters: Vec<ScalarValue>,
        variables: Arc<Variables>,
    ) -> Self {
        let options = properties.config_options.clone().unwrap_or_default();
        let expr_planners = weir_spark_functions::expr_planners();
        let mut context = Self {
            functions,
            options,
            expr_planners,
            parameters,
            variables: variables.clone(),
            properties,
            has_evaluated: Arc::default(),
        };
        context.expr_planners.insert(0, Arc::new(Operators(context.zone().into())));
        context.expr_planners.insert(0, variables);
        context
    }

    /// For the body of a function, which has no parameters of the statement.
    pub(super) fn with_variables(&self, variables: Variables) -> Self {
        Self::new(self.functions.clone(), self.properties.clone(), Vec::new(), Arc::new(variables))
    }

    /// Whether binding has computed a value, which may depend on the time.
    pub fn has_evaluated(&self) -> bool {
        self.has_evaluated.load(Relaxed)
    }

    pub fn zone(&self) -> &str {
        self.options.execution.time_zone.as_deref().unwrap_or("UTC")
    }

    pub fn variables(&self) -> &Arc<Variables> {
        &self.variables
    }

    pub fn parameters(&self) -> &[ScalarValue] {
        &self.parameters
    }

    /// Folds constants, and with them `now()` and its kin, which cannot be evaluated in any other way.
    pub fn simplifier(properties: &ExecutionProps, schema: &DFSchema) -> ExprSimplifier {
        let context = SimplifyContext::builder()
            .with_schema(Arc::new(schema.clone()))
            .with_config_options(properties.config_options.clone().unwrap_or_default())
            .with_query_execution_start_time(properties.query_execution_start_time);
        ExprSimplifier::new(context.build())
    }

    /// The value of an expression that has no columns.
    pub fn evaluate(&self, expr: Expr) -> Result<ScalarValue> {
        self.has_evaluated.store(true, Relaxed);
        let schema = DFSchema::empty();
        let expr =
            Self::simplifier(&self.properties, &schema).simplify(coerce(expr, &schema, self.zone())?)?;
        let physical =
            create_physical_expr(&expr, &schema, &self.properties, &PhysicalPlanningContext::default())?;
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        let row = RecordBatch::try_new_with_options(schema.inner().clone(), Vec::new(), &one_row)?;
        ScalarValue::try_from_array(&physical.evaluate(&row)?.into_array(1)?, 0)
    }
}
