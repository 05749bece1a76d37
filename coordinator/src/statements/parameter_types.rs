//! The types of a statement's parameters. Its pieces are put into queries, which are bound and never run.

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::sql::sqlparser::ast::{Expr, JoinOperator, Query, SetExpr, TableWithJoins};
use weir_delta::{ColumnPath, Layout};
use weir_planner::DeltaTable;
use weir_spark_sql::{
    Binder, BoundQuery, Change, Clause, Effect, Insert, ParameterTypes, Replace, Spellings, Statement,
    TableName,
};

use super::{insert, template};
use crate::context::Context;

const TARGET: &str = "__weir_target";

/// An expression, and the type that it is to have.
type Wanted = (Expr, Option<DataType>);

struct Prober<'a> {
    context: &'a Context,
    binder: Binder<'a>,
    types: ParameterTypes,
}

/// Also returns the plan of a query, if it could be bound. A piece that cannot is left to fail when it runs.
pub(crate) async fn parameter_types(
    context: &Context,
    mut statement: &Statement,
    spellings: &Spellings,
) -> (ParameterTypes, Option<BoundQuery>) {
    let mut prober =
        Prober { context, binder: context.resolver().binder(spellings), types: ParameterTypes::default() };
    if let Statement::Explain { statement: inner, .. } = statement {
        statement = inner;
    }
    let query = match statement {
        Statement::Query(query) => Some(query),
        Statement::CreateTable(table) => table.query.as_ref(),
        Statement::Export(export) => Some(&export.query),
        _ => None,
    };
    let bound = match (query, statement) {
        (Some(query), _) => prober.query(*query.clone(), |_| Vec::new()).await,
        (_, Statement::Insert(insert)) => prober.insert(insert).await.ok().and(None),
        (_, Statement::Change(change)) => prober.change(change).await.ok().and(None),
        _ => None,
    };
    (prober.types, bound)
}

impl Prober<'_> {
    /// `wanted` gives the types for columns of these names.
    async fn query(
        &mut self,
        mut query: Query,
        wanted: impl FnOnce(&[String]) -> Vec<Option<DataType>>,
    ) -> Option<BoundQuery> {
        self.types.read_syntax(&mut query);
        let bound = self.binder.clone().query(query).await.ok()?;
        self.types.read_plan(&bound.plan, &wanted(&bound.names)).ok().map(|()| bound)
    }

    /// `within` gives the query what it may refer to.
    async fn values(
        &mut self,
        mut values: Vec<Wanted>,
        from: TableWithJoins,
        within: impl FnOnce(Query) -> Query,
    ) -> Result<()> {
        values.retain(|(value, kind)| match (ParameterTypes::name_in(value), kind) {
            (Some(name), Some(kind)) => {
                self.types.note(name, kind);
                false
            }
            _ => !matches!(value, Expr::Value(_)) && !crate::write::is_default(value),
        });
        if !values.is_empty() {
            let (values, kinds): (Vec<_>, Vec<_>) = values.into_iter().unzip();
            self.query(within(template::select(template::items(values), from, None)?), |_| kinds).await;
        }
        Ok(())
    }

    async fn open(&mut self, table: &TableName) -> Result<std::sync::Arc<Layout>> {
        let snapshot = self.context.resolver().snapshot_to_modify(table).await?;
        self.binder =
            self.binder.clone().with(TARGET, DeltaTable::new(TARGET, &snapshot, self.context.zone())?.into());
        Ok(snapshot.layout.clone())
    }

    async fn insert(&mut self, statement: &Insert) -> Result<()> {
        let (layout, zone) = (self.open(&statement.table).await?, self.context.zone());
        let kind_at = |at: usize| layout.columns.get(at)?.query_type(zone).ok();
        let kind_of = |name: &String| kind_at(layout.find(name).ok()?);
        let by_position =
            |width| insert::positions(statement, &layout, width).unwrap_or_default().into_iter().map(kind_at);
        let fixed =
            statement.partition.iter().filter_map(|(name, value)| Some((value.clone()?, kind_of(name))));
        let mut values: Vec<Wanted> = fixed.collect();
        if let Replace::Where(condition) = &statement.replace {
            values.push((*condition.clone(), Some(DataType::Boolean)));
        }
        if let SetExpr::Values(list) = &*statement.query.body {
            let kinds: Vec<_> = by_position(list.rows.first().map_or(0, |row| row.content.len())).collect();
            values.extend(list.rows.iter().flat_map(|row| row.content.iter().cloned().zip(kinds.clone())));
        } else {
            let wanted = |names: &[String]| match statement.by_name {
                true => names.iter().map(kind_of).collect(),
                false => by_position(names.len()).collect(),
            };
            self.query(*statement.query.clone(), wanted).await;
        }
        self.values(values, template::table(TARGET, &template::name(TARGET)), |query| query).await
    }

    async fn change(&mut self, statement: &Change) -> Result<()> {
        let statement = &self.binder.with_settled_qualifiers(statement)?;
        let (layout, zone) = (self.open(&statement.table).await?, self.context.zone());
        let kind_of = |at: usize, names: &[String]| {
            let is_alias = names.len() > 1 && names[0].to_lowercase() == statement.alias.value;
            let path = match names[usize::from(is_alias)..].split_first() {
                Some((column, fields)) => {
                    ColumnPath { column: layout.find(column).ok()?, fields: fields.into() }
                }
                None => at.into(),
            };
            layout.walk(&path)?.pop()?.query_type(zone).ok()
        };
        let values_of = |clauses: &[Clause]| {
            let mut values: Vec<Wanted> = Vec::new();
            for Clause { condition, effect } in clauses {
                if let Effect::Set(given) = effect {
                    values.extend(
                        given
                            .iter()
                            .enumerate()
                            .map(|(at, (names, value))| (value.clone(), kind_of(at, names))),
                    );
                }
                values.extend(condition.clone().map(|it| (it, Some(DataType::Boolean))));
            }
            values
        };
        let within = |query| Query { with: statement.with.clone(), ..query };
        let target = template::table(TARGET, &statement.alias);
        let Some((relation, on)) = &statement.source else {
            return self.values(values_of(&statement.matched), target, within).await;
        };
        let source = TableWithJoins { relation: relation.clone(), joins: Vec::new() };
        self.values(values_of(&statement.not_matched), source.clone(), within).await?;
        self.values(values_of(&statement.not_matched_by_source), target.clone(), within).await?;
        let mut matched = values_of(&statement.matched);
        matched.push((on.clone(), None));
        self.values(matched, template::join(target, JoinOperator::Inner, source.clone(), on), within).await?;
        // What is left of the source goes to the columns of its names, as with `*`.
        let by_name =
            |names: &[String]| names.iter().map(|name| kind_of(0, std::slice::from_ref(name))).collect();
        self.query(within(template::select(Vec::new(), source, None)?), by_name).await;
        Ok(())
    }
}
