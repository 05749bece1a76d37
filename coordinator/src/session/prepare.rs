//! What a prepared statement takes and returns.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue};
use weir_error::Error;
use weir_spark_sql::{BoundQuery, Parsed, Statement, statements_of};

use super::{Described, Session};
use crate::answer::Answer;
use crate::context::Context;
use crate::panics::catch_panics;
use crate::statements;

impl Session {
    /// The schemas of a statement's result and of its parameters. Nothing runs but surveys of files. The result's is
    /// empty for a statement that clients should send as an update.
    pub async fn describe(&self, script: &str) -> Result<(SchemaRef, Schema), Error> {
        let statements = statements_of(script)?;
        if let [(line, sql)] = &statements[..] {
            return catch_panics(self.describe_statement(sql))
                .await
                .map_err(|error| Error::from(error).counted_from(*line));
        }
        let outlines = self.outline(statements.iter().map(|it| &*it.1), None).await;
        let outlines = outlines.map_err(|(at, error)| error.at(&statements[at].0.into()).before_any())?;
        let mut parameters = Schema::empty();
        if let Some((outline, (_, sql))) = outlines.iter().zip(&statements).find(|it| it.0.parameters > 0) {
            let described = catch_panics(self.describe_statement(sql)).await;
            parameters = described
                .map_or_else(|_| parameter_schema(vec![DataType::Utf8; outline.parameters]), |it| it.1);
        }
        let has_rows = outlines.last().is_some_and(|last| last.has_rows);
        Ok((if has_rows { unknown_rows() } else { Arc::new(Schema::empty()) }, parameters))
    }

    async fn describe_statement(&self, sql: &str) -> Result<(SchemaRef, Schema)> {
        let state = self.state.lock().clone();
        let (parsed, context) = (state.parse(sql)?, self.unlisted_context());
        let schema = match &parsed.tree {
            _ if !parsed.parameters.is_empty() => {
                return self.describe_with_parameters(&context, &parsed).await;
            }
            Statement::Query(query) => {
                let bound = context.resolver().binder(&parsed.spellings).query(*query.clone()).await?;
                let query = BoundQuery { plan: context.planner().analyze(bound.plan)?, ..bound };
                let schema = Answer::schema_for(&query.names, query.plan.schema().inner());
                if let Some(tables) = context.resolver().only_tables() {
                    self.remember(Described { sql: sql.into(), state, tables, query });
                }
                schema
            }
            other if other.only_returns_rows() => {
                statements::result_schema(&context, self.access(), &parsed).await?
            }
            _ => Arc::new(Schema::empty()),
        };
        Ok((schema, Schema::empty()))
    }

    /// The result's schema is that for values of the types that are guessed.
    async fn describe_with_parameters(
        &self,
        context: &Context,
        parsed: &Parsed,
    ) -> Result<(SchemaRef, Schema)> {
        let (types, bound) = statements::parameter_types(context, &parsed.tree, &parsed.spellings).await;
        let kinds = types.all(parsed.parameters.len());
        let schema_of = |BoundQuery { plan, names }| {
            let nulls = kinds.iter().map(ScalarValue::try_from).collect::<Result<Vec<_>>>()?;
            let plan = context.planner().analyze(plan.with_param_values(nulls)?)?;
            Result::<_>::Ok(Answer::schema_for(&names, plan.schema().inner()))
        };
        let schema = match &parsed.tree {
            Statement::Query(_) => bound.and_then(|it| schema_of(it).ok()).unwrap_or_else(unknown_rows),
            other if other.only_returns_rows() => statements::result_schema(context, self.access(), parsed)
                .await
                .unwrap_or_else(|_| unknown_rows()),
            _ => Arc::new(Schema::empty()),
        };
        Ok((schema, parameter_schema(kinds)))
    }
}

/// For rows whose columns only running can tell. With an empty schema, JDBC would not ask for them.
fn unknown_rows() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new("unknown", DataType::Null, true)]))
}

fn parameter_schema(kinds: Vec<DataType>) -> Schema {
    let names: Vec<_> = (1..=kinds.len()).map(|number| format!("${number}")).collect();
    let fields: Vec<_> = names.iter().zip(kinds).map(|(name, kind)| Field::new(name, kind, true)).collect();
    Schema::clone(&Answer::schema_for(&names, &Schema::new(fields)))
}
