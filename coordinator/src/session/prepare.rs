//! What a prepared statement takes and returns.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use weir_error::Error;
use weir_spark_sql::{BoundQuery, Statement, split_script};

use super::{Described, Session};
use crate::answer::Answer;
use crate::panics::catch_panics;
use crate::statements;

impl Session {
    /// The schemas of a statement's result and of its parameters. Nothing runs but surveys of files. The result's is
    /// empty for a statement that clients should send as an update.
    pub async fn describe(&self, script: &str) -> Result<(SchemaRef, Schema), Error> {
        match split_script(script)?[..] {
            [(_, sql)] => Ok(catch_panics(self.describe_statement(sql)).await?),
            _ => Ok((Arc::new(Schema::empty()), Schema::empty())),
        }
    }

    async fn describe_statement(&self, sql: &str) -> Result<(SchemaRef, Schema)> {
        let state = self.state.lock().clone();
        let (parsed, context) = (self.parse(sql)?, self.unlisted_context());
        let (mut schema, mut kinds) = (Arc::new(Schema::empty()), HashMap::new());
        if let Statement::Query(query) = &parsed.tree {
            let typed =
                context.resolver().binder(&parsed.spellings).query(*query.clone()).await.and_then(|bound| {
                    kinds = bound.plan.get_parameter_types()?;
                    let query = BoundQuery { plan: context.planner().analyze(bound.plan)?, ..bound };
                    let schema = Answer::schema_for(&query.names, query.plan.schema().inner());
                    if let Some(tables) =
                        context.resolver().only_tables().filter(|_| parsed.parameters.is_empty())
                    {
                        self.remember(Described { sql: sql.into(), state, tables, query });
                    }
                    Ok(schema)
                });
            // Some queries cannot be typed until their parameters are.
            schema = if parsed.parameters.is_empty() { typed? } else { typed.unwrap_or(schema) };
        } else if parsed.tree.only_returns_rows() {
            schema = statements::result_schema(&context, self.access(), &parsed).await?;
        } else if !parsed.parameters.is_empty() {
            kinds = statements::parameter_types(&context, &parsed.tree).await.unwrap_or_default();
        }
        let names: Vec<_> = (1..=parsed.parameters.len()).map(|number| format!("${number}")).collect();
        let fields = names
            .iter()
            .map(|name| Field::new(name, kinds.remove(name).flatten().unwrap_or(DataType::Utf8), true));
        Ok((schema, Schema::clone(&Answer::schema_for(&names, &Schema::new(fields.collect::<Vec<_>>())))))
    }
}
