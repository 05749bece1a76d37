//! Turns a name in a query into something that can be scanned.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{MemTable, Session, TableFunctionArgs, TableProvider};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::datasource::{ViewTable, provider_as_source, source_as_provider};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableScan, TableType, lit};
use datafusion::physical_plan::ExecutionPlan;
use futures::FutureExt;
use futures::future::BoxFuture;
use itertools::Itertools;
use weir_delta::{Location, Logs, Snapshot, version_at};

use super::{Entry, View, no_table_at};
use crate::context::Context;
use crate::plan::DeltaTable;
use crate::sql::Description;
use crate::sql::{Binder, Bound, Statement, TableName, parse};

const MAX_VIEW_DEPTH: usize = 32;

/// A source of rows. Its provider's columns are named in lower case.
#[derive(Clone)]
pub(crate) struct Relation {
    pub(crate) provider: Arc<dyn TableProvider>,
    /// The columns' names in their own letter case.
    pub(crate) names: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Travel {
    Version(u64),
    Millis(i64),
}

impl Travel {
    pub(crate) async fn from(self, latest: &Arc<Snapshot>) -> Result<Arc<Snapshot>> {
        match self {
            Self::Version(version) => Logs::at(latest, version).await,
            Self::Millis(time) => Logs::at(latest, version_at(latest, time).await?).await,
        }
    }
}

impl Relation {
    /// The rows of a plan, under `names`.
    pub(crate) fn of_plan(Bound { plan, names }: Bound) -> Result<Self> {
        if let Some(twice) = names.iter().duplicates_by(|name| name.to_lowercase()).next() {
            return plan_err!("two columns are named {twice}; give one of them another name");
        }
        let columns = plan
            .schema()
            .columns()
            .into_iter()
            .zip(&names)
            .map(|(it, name)| Expr::Column(it).alias(name.to_lowercase()));
        let plan = LogicalPlanBuilder::from(plan.clone()).project(columns)?.build()?;
        Ok(Self { provider: Arc::new(ViewTable::new(plan, None)), names })
    }

    /// The rows of a provider whose columns are named in any letter case.
    pub(crate) fn of_provider(provider: Arc<dyn TableProvider>) -> Result<Self> {
        let names = provider.schema().fields().iter().map(|field| field.name().clone()).collect();
        Self::of_plan(Self { provider, names }.scan()?)
    }

    pub(crate) fn of_batches(schema: &Schema, batches: Vec<RecordBatch>) -> Result<Self> {
        let fields = schema
            .fields()
            .iter()
            .map(|it| arrow::datatypes::Field::new(it.name(), it.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        let batches: Vec<_> = batches
            .iter()
            .map(|it| RecordBatch::try_new(schema.clone(), it.columns().into()))
            .try_collect()?;
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        Self::of_provider(Arc::new(Held { table: MemTable::try_new(schema, vec![batches])?, rows }))
    }

    pub(crate) fn scan(&self) -> Result<Bound> {
        let plan =
            LogicalPlanBuilder::scan("source", provider_as_source(self.provider.clone()), None)?.build()?;
        Ok(Bound { plan, names: self.names.clone() })
    }
}

impl From<DeltaTable> for Relation {
    fn from(table: DeltaTable) -> Self {
        Self { names: table.column_names(), provider: Arc::new(table) }
    }
}

impl Context {
    /// What `name` stands for, with a table at the snapshot that this statement sees.
    pub(crate) async fn entry(&self, name: &TableName, default_schema: &str) -> Result<Entry> {
        let entry = match name {
            TableName::Path(path) => {
                let location = self.location(path)?;
                let snapshot = self.coordinator.catalog.logs.latest(&location).await;
                let snapshot = snapshot
                    .map_err(|error| error.context(format!("cannot read the table at {location}")))?;
                Entry::Table { snapshot: snapshot.ok_or_else(|| no_table_at(&location))?, is_external: true }
            }
            TableName::Named { schema, name } => match self.temporary_views.get(&name.to_lowercase()) {
                Some(view) if schema.is_none() => Entry::View(view.clone()),
                _ => {
                    self.coordinator
                        .catalog
                        .find(schema.as_deref().unwrap_or(default_schema), name, &self.coordinator.access)
                        .await?
                }
            },
        };
        Ok(match entry {
            Entry::Table { snapshot, is_external } => {
                Entry::Table { snapshot: self.pin(snapshot), is_external }
            }
            view => view,
        })
    }

    pub(crate) async fn table(&self, name: &TableName) -> Result<Arc<Snapshot>> {
        match self.entry(name, &self.schema).await? {
            Entry::Table { snapshot, .. } => Ok(snapshot),
            Entry::View(_) => plan_err!("{name} is a view, not a table"),
        }
    }

    /// A path or a URL that a statement gave, if it may go there.
    pub(crate) fn location(&self, path: &str) -> Result<Location> {
        let location = Location::parse(path)?;
        self.coordinator.access.check_table(&location)?;
        Ok(location)
    }

    /// Boxed, since a view's query has relations of its own.
    pub(crate) fn relation<'a>(
        &'a self,
        name: &'a TableName,
        default_schema: &'a str,
        travel: Option<Travel>,
        depth: usize,
    ) -> BoxFuture<'a, Result<Relation>> {
        async move {
            if let TableName::Named { schema: Some(schema), name } = name
                && let Some(rows) =
                    self.system_table(&schema.to_lowercase(), &name.to_lowercase(), depth).await?
            {
                return Relation::of_batches(&rows.schema(), vec![rows]);
            }
            let snapshot = match (self.entry(name, default_schema).await?, travel) {
                (Entry::View(_), _) if depth >= MAX_VIEW_DEPTH => {
                    return plan_err!(
                        "the view {name} refers to itself, or lies within more than {MAX_VIEW_DEPTH} others"
                    );
                }
                (Entry::View(view), None) => return self.view(&view, depth + 1).await,
                (Entry::View(_), Some(_)) => return plan_err!("{name} is a view, which has no versions"),
                (Entry::Table { snapshot, .. }, None) => snapshot,
                (Entry::Table { snapshot, .. }, Some(travel)) => travel.from(&snapshot).await?,
            };
            Ok(DeltaTable::new(&name.to_string(), &snapshot, self.zone())?.into())
        }
        .boxed()
    }

    pub(crate) async fn view(&self, view: &View, depth: usize) -> Result<Relation> {
        let parsed = parse(&view.sql, view.double_quotes_name)?;
        let Statement::Query(query) = parsed.tree else { return plan_err!("a view must be a query") };
        let mut bound =
            Binder::new(self, &parsed.spellings).within_view(&view.schema, depth).query(*query).await?;
        match view.columns.len() {
            0 => {}
            named if named == bound.names.len() => bound.names = view.columns.clone(),
            named => {
                return plan_err!("the view names {named} columns, but its query has {}", bound.names.len());
            }
        }
        Relation::of_plan(bound)
    }

    pub(crate) async fn table_function(
        &self,
        name: &str,
        arguments: Vec<(Option<String>, ScalarValue)>,
        schema: &str,
    ) -> Result<Relation> {
        if let Some(format) = name.strip_prefix("read_") {
            return crate::load::read(self, format, arguments).await;
        }
        match (name, &arguments[..]) {
            ("table_files", _) => return super::files::table_files(self, &arguments).await,
            ("table_changes", _) => return super::changes::table_changes(self, &arguments, schema).await,
            (crate::sql::DESCRIBE, [(_, text)]) => {
                if let Statement::Describe {
                    table,
                    kind: kind @ (Description::Detail | Description::History { .. }),
                } = parse(&text.to_string(), true)?.tree
                {
                    let rows = crate::statements::describe_table(self, &table, kind).await?.rows;
                    return Relation::of_batches(&rows.schema(), vec![rows]);
                }
                return plan_err!("only DESCRIBE HISTORY and DESCRIBE DETAIL can be subqueries");
            }
            _ => {}
        }
        let Some(function) = self.state.table_functions().get(name) else {
            return plan_err!("there is no table function {name}");
        };
        let widened = |value: ScalarValue| {
            if value.data_type().is_integer() {
                value.cast_to(&arrow::datatypes::DataType::Int64)
            } else {
                Ok(value)
            }
        };
        let arguments: Vec<_> =
            arguments.into_iter().map(|(_, value)| widened(value).map(lit)).try_collect()?;
        let provider =
            function.create_table_provider_with_args(TableFunctionArgs::new(&arguments, &self.state))?;
        let mut bound = Relation { provider, names: vec!["value".into()] }.scan()?;
        if name == "range" {
            bound.names = vec!["id".into()];
        }
        Relation::of_plan(bound)
    }
}

/// Rows in memory, which a plan carries to the workers with it.
#[derive(Debug)]
struct Held {
    table: MemTable,
    rows: usize,
}

#[async_trait]
impl TableProvider for Held {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.table.scan(session, projection, filters, limit).await
    }
}

pub(crate) fn known_rows(scan: &TableScan) -> Option<usize> {
    Some(source_as_provider(&scan.source).ok()?.downcast_ref::<Held>()?.rows)
}

/// Whether the rows come from a stream in this process, which may not be readable twice.
pub(crate) fn is_streamed(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::TableScan(scan) if source_as_provider(&scan.source).is_ok_and(|it| it.is::<StreamingTable>()))
}
