//! Table functions.

use arrow::datatypes::DataType;
use datafusion::catalog::TableFunctionArgs;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::lit;
use itertools::Itertools;
use weir_planner::in_memory;
use weir_spark_sql::{
    DESCRIBE, Description, DoubleQuotes, NameScope, Relation, Statement, TableArguments, parse,
};

use super::NameResolver;
use super::changes::table_changes;
use super::files::table_files;

impl NameResolver {
    pub(super) async fn call(
        &self,
        name: &str,
        arguments: TableArguments,
        scope: NameScope<'_>,
    ) -> Result<Relation> {
        if let Some(format) = name.strip_prefix("read_") {
            return self.read_files(format, arguments, scope).await;
        }
        match (name, &arguments[..]) {
            ("table_files", _) => table_files(self, &arguments, scope).await,
            ("table_changes", _) => table_changes(self, &arguments, scope).await,
            (DESCRIBE, [(_, text)]) => self.describe_as_subquery(&text.to_string()).await,
            _ => self.datafusion_function(name, arguments),
        }
    }

    async fn describe_as_subquery(&self, sql: &str) -> Result<Relation> {
        let reply = match parse(sql, DoubleQuotes::Names)?.tree {
            Statement::Describe { table, kind: Description::Detail } => self.detail(&table).await?,
            Statement::Describe { table, kind: Description::History { limit } } => {
                self.history(&table, limit).await?
            }
            _ => return plan_err!("only DESCRIBE HISTORY and DESCRIBE DETAIL can be subqueries"),
        };
        in_memory(&reply.rows.schema(), vec![reply.rows])
    }

    /// `range` and `generate_series`.
    fn datafusion_function(&self, name: &str, arguments: TableArguments) -> Result<Relation> {
        let state = self.planner.state();
        let Some(function) = state.table_functions().get(name) else {
            return plan_err!("there is no table function {name}");
        };
        let widened = |value: ScalarValue| {
            if value.data_type().is_numeric() || value.data_type().is_string() {
                value.cast_to(&DataType::Int64)
            } else {
                Ok(value)
            }
        };
        // A fourth argument is only the number of Spark's partitions.
        let arguments: Vec<_> =
            arguments.into_iter().take(3).map(|(_, value)| widened(value).map(lit)).try_collect()?;
        let provider = function.create_table_provider_with_args(TableFunctionArgs::new(&arguments, state))?;
        let column = if name == "range" { "id" } else { "value" };
        Relation::of_plan(Relation { provider, names: vec![column.into()] }.scan()?)
    }
}
