//! Turns the names in one statement into things that can be scanned, each table at one snapshot.

mod changes;
mod details;
mod files;
mod functions;
mod information;
mod keys;
mod names;
mod plain_files;
mod rights;
mod system;
mod views;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use async_trait::async_trait;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{Expr, TableScan};
use futures::future::join_all;
use parking_lot::Mutex;
use url::Url;
use weir_catalog::{Catalogs, DEFAULT_CATALOG, Entry, Function, Privilege, View, check_name, no_table_at};
use weir_delta::{Column, Layout, Snapshot, snapshot_at, version_at};
use weir_planner::{DeltaTable, Planner, in_memory};
use weir_spark_sql::{
    Binder, BoundQuery, DoubleQuotes, FunctionSource, NameScope, Relation, Resolver, Spellings, SqlContext,
    TableArguments, TableName, TimeTravel, declared_types,
};

pub(crate) use self::details::{clustering_names, shown_type};
pub(crate) use self::names::Qualified;
pub(crate) use self::plain_files::format_of;
use self::rights::Rights;
pub(crate) use self::rights::object;
pub(crate) use self::system::SystemSources;
use crate::runner::Runner;
use crate::session_state::SessionState;

const MAX_VIEW_DEPTH: usize = 32;

pub(crate) struct NameResolver {
    catalogs: Arc<Catalogs>,
    planner: Planner,
    /// For the surveys of text files.
    runner: Runner,
    sql: SqlContext,
    /// Those of tables that are named without one.
    catalog: String,
    schema: String,
    temporary_views: Arc<HashMap<String, View>>,
    temporary_functions: Arc<HashMap<String, Function>>,
    system: SystemSources,
    pins: Mutex<HashMap<Url, Arc<Snapshot>>>,
    sources: Mutex<Sources>,
    /// By user.
    rights: Arc<tokio::sync::Mutex<HashMap<String, Arc<Rights>>>>,
}

/// What names have led to.
#[derive(Default)]
struct Sources {
    tables: Vec<(TableName, Arc<Snapshot>)>,
    /// Whether any was more than the newest version of a table.
    has_others: bool,
    /// Each as [`NameResolver::view_id`] gives it.
    views: Vec<String>,
}

impl NameResolver {
    pub(crate) fn new(
        catalogs: Arc<Catalogs>,
        runner: Runner,
        session: &SessionState,
        system: SystemSources,
        parameters: Vec<ScalarValue>,
    ) -> Self {
        let (schema, temporary_views) = (session.schema.clone(), session.temporary_views.clone());
        let planner = runner.planner().clone();
        Self {
            catalogs,
            catalog: session.catalog.clone(),
            runner,
            sql: planner.sql_context(parameters, session.variables.clone()),
            planner,
            schema,
            temporary_views,
            temporary_functions: session.temporary_functions.clone(),
            system,
            rights: Arc::default(),
            pins: Mutex::default(),
            sources: Mutex::default(),
        }
    }

    /// A resolver that has pinned nothing yet.
    pub(crate) fn with_parameters(&self, parameters: Vec<ScalarValue>) -> Self {
        Self {
            catalogs: self.catalogs.clone(),
            catalog: self.catalog.clone(),
            planner: self.planner.clone(),
            runner: self.runner.clone(),
            sql: self.planner.sql_context(parameters, self.sql.variables().clone()),
            schema: self.schema.clone(),
            temporary_views: self.temporary_views.clone(),
            temporary_functions: self.temporary_functions.clone(),
            system: self.system.clone(),
            rights: self.rights.clone(),
            pins: Mutex::default(),
            sources: Mutex::default(),
        }
    }

    /// A resolver that sees only what every session sees.
    pub(crate) fn without_session(&self) -> Self {
        let sql = self.planner.sql_context(Vec::new(), Arc::default());
        Self {
            temporary_views: Arc::default(),
            temporary_functions: Arc::default(),
            sql,
            ..self.with_parameters(Vec::new())
        }
    }

    pub(crate) fn catalogs(&self) -> &Catalogs {
        &self.catalogs
    }

    /// The value of an expression that has no columns.
    pub(crate) fn evaluate(&self, expr: Expr) -> Result<ScalarValue> {
        self.sql.evaluate(expr)
    }

    pub(crate) fn temporary_views(&self) -> &HashMap<String, View> {
        &self.temporary_views
    }

    pub(crate) fn temporary_functions(&self) -> &HashMap<String, Function> {
        &self.temporary_functions
    }

    pub(crate) fn has_parameters(&self) -> bool {
        !self.sql.parameters().is_empty()
    }

    pub(crate) fn binder<'a>(&'a self, spellings: &'a Spellings) -> Binder<'a> {
        Binder::new(&self.sql, self, self.scope(), spellings)
    }

    pub(crate) fn scope(&self) -> NameScope<'_> {
        NameScope::new(&self.catalog, &self.schema)
    }

    /// The snapshot that this statement sees of the table whose newest one is `newest`: the
    /// first that it saw.
    pub(crate) fn pin(&self, newest: Arc<Snapshot>) -> Arc<Snapshot> {
        let mut pins = self.pins.lock();
        let pinned = pins.entry(newest.location.url().clone()).or_insert_with(|| newest.in_zone(self.zone()));
        // A folder may be reached through several catalogs, and each name keeps its own access.
        if pinned.location.handle() == newest.location.handle() {
            pinned.clone()
        } else {
            Arc::new(pinned.through(&newest.location))
        }
    }

    /// The tables that were bound, if a second binding would give the same plan for as long as they stay as they are.
    pub(crate) fn only_tables(&self) -> Option<Vec<(TableName, Arc<Snapshot>)>> {
        let sources = self.sources.lock();
        (!sources.has_others && !self.sql.has_evaluated()).then(|| sources.tables.clone())
    }

    /// Whether each name still stands for its snapshot.
    pub(crate) async fn finds_again(&self, tables: &[(TableName, Arc<Snapshot>)]) -> bool {
        let state = |it: &Snapshot| (it.location.handle(), it.version, it.files.serial());
        let found = join_all(tables.iter().map(|(name, _)| self.snapshot(name)).collect::<Vec<_>>()).await;
        found
            .iter()
            .zip(tables)
            .all(|(now, (_, then))| now.as_ref().is_ok_and(|now| state(now) == state(then)))
    }

    fn note_other_source(&self) {
        self.sources.lock().has_others = true;
    }

    /// What `name` stands for, with a table at the snapshot that this statement sees.
    pub(crate) async fn entry(&self, name: &TableName) -> Result<Entry> {
        self.entry_in(name, self.scope()).await
    }

    pub(crate) async fn snapshot(&self, name: &TableName) -> Result<Arc<Snapshot>> {
        self.snapshot_in(name, self.scope()).await
    }

    /// For a write, which need not be allowed to read it.
    pub(crate) async fn snapshot_to_modify(&self, name: &TableName) -> Result<Arc<Snapshot>> {
        table_of(name, self.entry_for(Privilege::Modify, name, self.scope()).await?)
    }

    async fn snapshot_in(&self, name: &TableName, scope: NameScope<'_>) -> Result<Arc<Snapshot>> {
        table_of(name, self.entry_in(name, scope).await?)
    }

    /// The columns of a table or a view.
    pub(crate) async fn columns(&self, name: &TableName) -> Result<Vec<Column>> {
        match self.entry(name).await? {
            Entry::Table { snapshot, .. } => Ok(snapshot.layout.columns.clone()),
            Entry::View(view) => {
                let rows = self.table(name, None, self.scope()).await?.scan()?;
                let mut columns =
                    self.columns_with(&rows, |name, kind| Ok(Column::of(name, shown_type(kind))))?;
                for column in &mut columns {
                    let comment = view.column_comments.get(&column.name.to_lowercase());
                    column.metadata.extend(comment.map(|text| ("comment".into(), text.as_str().into())));
                }
                Ok(columns)
            }
        }
    }

    /// The columns of a table that stores the rows of `query`.
    pub(crate) fn columns_of(&self, query: &BoundQuery) -> Result<Vec<Column>> {
        self.columns_with(query, Column::new)
    }

    fn columns_with(
        &self,
        query: &BoundQuery,
        new: fn(&str, &DataType) -> Result<Column>,
    ) -> Result<Vec<Column>> {
        let plan = self.planner.analyze(query.plan.clone())?;
        let mut columns = Vec::new();
        for ((name, field), declared) in
            query.names.iter().zip(plan.schema().fields()).zip(declared_types(&query.plan, self))
        {
            let mut column = new(name, field.data_type())?;
            if let Some(declared) = declared {
                column.kind.take_lengths_of(&declared);
            }
            columns.push(column);
        }
        Ok(columns)
    }

    fn zone(&self) -> &str {
        self.planner.zone()
    }

    async fn entry_in(&self, name: &TableName, scope: NameScope<'_>) -> Result<Entry> {
        self.entry_for(Privilege::Select, name, scope).await
    }

    async fn entry_for(&self, need: Privilege, name: &TableName, scope: NameScope<'_>) -> Result<Entry> {
        self.require_in(&[need], name, scope).await?;
        let entry = match name {
            TableName::Path(path) => {
                let location = self.catalogs.lake().access().location(path)?;
                let snapshot = self.catalogs.lake().latest(&location).await;
                let snapshot = snapshot
                    .map_err(|error| error.context(format!("cannot read the table at {location}")))?;
                Entry::Table { snapshot: snapshot.ok_or_else(|| no_table_at(&location))?, is_external: true }
            }
            _ if let Some(view) = self.temporary_view(name, scope) => Entry::View(view.clone()),
            TableName::Named { catalog, schema, name } => {
                self.catalog_in(catalog.as_deref(), scope)?
                    .find(schema.as_deref().unwrap_or(scope.schema), name)
                    .await?
            }
        };
        Ok(match entry {
            Entry::Table { snapshot, is_external } => {
                Entry::Table { snapshot: self.pin(snapshot), is_external }
            }
            view => view,
        })
    }
}

#[async_trait]
impl Resolver for NameResolver {
    async fn table(
        &self,
        name: &TableName,
        travel: Option<TimeTravel>,
        scope: NameScope<'_>,
    ) -> Result<Relation> {
        if let TableName::Named { catalog, schema: Some(schema), name } = name
            && let Some(rows) = match &*schema.to_lowercase() {
                "information_schema" => {
                    Some(self.information(catalog.as_deref(), &name.to_lowercase(), scope).await?)
                }
                "system"
                    if scope.foreign_to.is_none()
                        && catalog.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(DEFAULT_CATALOG)) =>
                {
                    self.system_table(&name.to_lowercase())?
                }
                _ => None,
            }
        {
            self.check_may_list(scope).await?;
            self.note_other_source();
            return in_memory(&rows.schema(), vec![rows]);
        }
        let snapshot = match (self.entry_in(name, scope).await?, travel) {
            (Entry::View(view), None) => return self.named_view(name, &view, scope).await,
            (Entry::View(_), Some(_)) => return plan_err!("{name} is a view, which has no versions"),
            (Entry::Table { snapshot, .. }, None) => {
                self.sources.lock().tables.push((name.clone(), snapshot.clone()));
                snapshot
            }
            (Entry::Table { snapshot, .. }, Some(travel)) => {
                self.note_other_source();
                time_travel(&snapshot, travel).await?
            }
        };
        let indexes = self.catalogs.lake().indexes().recent(&snapshot).await;
        Ok(DeltaTable::new(&name.to_string(), &snapshot, self.zone())?.with_indexes(indexes).into())
    }

    async fn table_function(
        &self,
        name: &str,
        arguments: TableArguments,
        scope: NameScope<'_>,
    ) -> Result<Relation> {
        self.note_other_source();
        self.call(name, arguments, scope).await
    }

    fn with_lineage(&self, relation: &Relation) -> Option<Relation> {
        weir_planner::with_lineage(relation)
    }

    fn is_temporary(&self, name: &TableName, scope: NameScope<'_>) -> bool {
        self.temporary_view(name, scope).is_some()
    }

    async fn sql_function(&self, name: &TableName, scope: NameScope<'_>) -> Result<Option<FunctionSource>> {
        self.note_other_source();
        let TableName::Named { catalog, schema, name } = name else { return Ok(None) };
        let temporary = self.temporary_functions.get(&name.to_lowercase());
        let (function, is_temporary) =
            match temporary.filter(|_| schema.is_none() && !scope.is_in_stored_view) {
                Some(function) => (Some(function.clone()), true),
                // Unity Catalog's functions are not read.
                None if check_name(name).is_err() || (scope.foreign_to.is_some() && catalog.is_none()) => {
                    (None, false)
                }
                None => {
                    let catalog = self.catalog_in(catalog.as_deref(), scope)?;
                    let schema = schema.as_deref().unwrap_or(scope.schema);
                    let is_seen = self.sees_functions_of(catalog.name(), schema, scope).await?;
                    (catalog.function(schema, name).await?.filter(|_| is_seen), false)
                }
            };
        let Some(function) = function else { return Ok(None) };
        if scope.view_depth >= MAX_VIEW_DEPTH {
            return plan_err!(
                "the function {name} calls itself, or lies within more than {MAX_VIEW_DEPTH} others"
            );
        }
        let Function { sql, catalog, schema, double_quotes_name } = function;
        Ok(Some(FunctionSource {
            sql,
            catalog,
            schema,
            quotes: DoubleQuotes::settled(double_quotes_name),
            is_temporary,
        }))
    }

    fn current_catalog(&self) -> &str {
        &self.catalog
    }

    fn current_schema(&self) -> &str {
        &self.schema
    }

    fn current_user(&self) -> &str {
        self.user().name()
    }

    fn layout_of(&self, scan: &TableScan) -> Option<Arc<Layout>> {
        Some(DeltaTable::of(scan)?.layout().clone())
    }
}

fn table_of(name: &TableName, entry: Entry) -> Result<Arc<Snapshot>> {
    match entry {
        Entry::Table { snapshot, .. } => Ok(snapshot),
        Entry::View(_) => plan_err!("{name} is a view, not a table"),
    }
}

pub(crate) async fn time_travel(latest: &Arc<Snapshot>, travel: TimeTravel) -> Result<Arc<Snapshot>> {
    match travel {
        TimeTravel::Version(version) => snapshot_at(latest, version).await,
        TimeTravel::Millis(time) => snapshot_at(latest, version_at(latest, time).await?).await,
    }
}
