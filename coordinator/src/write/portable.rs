//! Keeps out the definitions that Spark would refuse. A table that has one already stays as usable as it is.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::ExprSchemable;
use itertools::Itertools;
use weir_delta::{Column, ColumnPath, FEED_COLUMNS, GENERATION, Layout, Metadata, Snapshot, keys};
use weir_spark_sql::{check_portable_operands, check_portable_sql, has_exact_type};

use super::Target;
use super::constraints::{generated_value, stored_expression};
use crate::context::Context;

impl Target {
    /// Refuses what is new since `before`, which is `None` for a table that is made or replaced.
    pub(crate) fn check_portable(&self, context: &Context, before: Option<&Snapshot>) -> Result<()> {
        self.check_violations(before)?;
        self.check_clustering(before)?;
        let old_clustering = before.map(Snapshot::clustering).transpose()?.unwrap_or_default();
        let old_names =
            old_clustering.iter().filter_map(|path| before?.layout.physical_path(path)).collect_vec();
        for path in self
            .clustering
            .iter()
            .filter(|it| self.layout.physical_path(it).is_some_and(|it| !old_names.contains(&it)))
        {
            if self
                .layout
                .walk(path)
                .is_some_and(|steps| steps.last().is_some_and(|it| !it.kind.has_bounds()))
            {
                return plan_err!(
                    "CLUSTER BY cannot use {}, which has a type without statistics",
                    self.layout.name_of(path)
                );
            }
        }

        let schema = DFSchema::try_from(self.layout.schema(context.zone())?)?;
        for (key, sql) in
            self.metadata.configuration.iter().filter(|(key, _)| key.starts_with(keys::CONSTRAINT))
        {
            if before.is_none_or(|before| before.metadata.configuration.get(key) != Some(sql)) {
                check_portable_sql(sql, false)?;
                let condition = stored_expression(context, sql, &schema, &self.layout)?;
                check_portable_operands(sql, &condition, &schema)?;
                if condition.get_type(&schema)? != DataType::Boolean {
                    return plan_err!("the constraint `{sql}` must be a condition, which is true or false");
                }
            }
        }
        Ok(())
    }

    /// For a clone, which may break what its `source` breaks.
    pub(crate) fn check_copy_of(&self, source: &Snapshot) -> Result<()> {
        self.check_violations(Some(source)).and_then(|()| self.check_clustering(Some(source)))
    }

    fn check_violations(&self, before: Option<&Snapshot>) -> Result<()> {
        let old = before.map(|it| violations(&it.metadata, &it.layout)).unwrap_or_default();
        match violations(&self.metadata, &self.layout).iter().find(|it| !old.contains(it)) {
            Some(violation) => plan_err!("{violation}"),
            None => Ok(()),
        }
    }

    /// A table keeps its features, so one that was ever clustered cannot be partitioned.
    pub(crate) fn check_clustering(&self, before: Option<&Snapshot>) -> Result<()> {
        let had_both =
            before.is_some_and(|it| it.protocol.has("clustering") && !it.layout.partitions.is_empty());
        if self.protocol.has("clustering") && !self.layout.partitions.is_empty() && !had_both {
            return plan_err!(
                "a table that has the clustering feature, as after CLUSTER BY, cannot be partitioned"
            );
        }
        Ok(())
    }

    /// For a statement that sets `delta.dataSkippingStatsColumns`.
    pub(crate) fn check_stats_columns(&self) -> Result<()> {
        let mut covered: Vec<Vec<String>> = Vec::new();
        for names in self.metadata.configuration.listed_stats_columns().unwrap_or_default() {
            let lower = names.iter().map(|name| name.to_lowercase()).collect_vec();
            let path = self
                .layout
                .find(&names[0])
                .ok()
                .map(|column| ColumnPath { column, fields: names[1..].into() });
            let problem = match path.as_ref().and_then(|path| Some((path, self.layout.walk(path)?))) {
                None => "is no column",
                Some((path, _)) if self.layout.partitions.contains(&path.column) => "is a partition column",
                Some(_) if covered.iter().any(|it| it.starts_with(&lower) || lower.starts_with(it)) => {
                    "is named twice"
                }
                Some((_, steps)) if matches!(steps[..], [it] if !it.kind.has_bounds() && it.kind.fields().is_empty()) => {
                    "has a type without statistics"
                }
                Some(_) => "",
            };
            if !problem.is_empty() {
                return plan_err!("{} cannot list {}, which {problem}", keys::STATS_COLUMNS, names.join("."));
            }
            covered.push(lower);
        }
        Ok(())
    }
}

fn violations(metadata: &Metadata, layout: &Layout) -> Vec<String> {
    let (properties, mut violations) = (&metadata.configuration, Vec::new());
    for name in
        FEED_COLUMNS.iter().filter(|name| properties.is_on(keys::CHANGE_FEED) && layout.find(name).is_ok())
    {
        violations.push(format!(
            "a table with {} cannot have a column {name}, since the feed adds one",
            keys::CHANGE_FEED
        ));
    }
    if [keys::JSON_STATS, keys::STRUCT_STATS].iter().all(|key| properties.flag(key) == Some(false)) {
        let (json, parsed) = (keys::JSON_STATS, keys::STRUCT_STATS);
        violations
            .push(format!("{json} and {parsed} cannot both be false: checkpoints would lose all statistics"));
    }
    violations
}

/// `columns`, if each generated one has an expression that Spark takes, and of the column's own type.
pub(crate) fn with_checked_generation(context: &Context, columns: Vec<Column>) -> Result<Vec<Column>> {
    let layout = Layout { columns, ..Layout::default() };
    let mut columns = layout.columns.clone();
    for column in &mut columns {
        let Some(sql) = column.generation() else { continue };
        let schema = DFSchema::try_from(layout.schema(context.zone())?)?;
        let value = generated_value(context, sql, &column.name, &schema, &layout)?;
        check_portable_sql(sql, true)?;
        check_portable_operands(sql, &value, &schema)?;
        let given = value.get_type(&schema)?;
        let (wanted, stored) =
            (column.kind.without_lengths(), Column::new("", &given).map(|it| it.kind.to_string()));
        let is_same = stored.as_ref().is_ok_and(|it| it.eq_ignore_ascii_case(&wanted.to_string()));
        let is_alike = match (&given, column.query_type(context.zone())?) {
            (DataType::Decimal128(_, scale), DataType::Decimal128(_, other)) => *scale == other,
            (given, wanted) => *given == wanted || (given.is_integer() && wanted.is_integer()),
        };
        match has_exact_type(sql, &given)? {
            true if is_same => {}
            // Spark may or may not give the expression this type, and a cast is right in both cases.
            false if is_alike => {
                column.metadata.insert(GENERATION.into(), format!("CAST({sql} AS {wanted})").into());
            }
            _ => {
                return plan_err!(
                    "the generated column {} is of type {wanted}, but its expression is of type {}; write CAST({sql} AS {wanted})",
                    column.name,
                    stored.unwrap_or(given.to_string())
                );
            }
        }
    }
    Ok(columns)
}
