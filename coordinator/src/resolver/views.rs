//! Binds the queries of views.

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use itertools::Itertools;
use weir_catalog::View;
use weir_spark_sql::{
    Binder, BoundQuery, DoubleQuotes, Fence, NameScope, Relation, Statement, TableName, parse,
};

use super::{MAX_VIEW_DEPTH, NameResolver};
use crate::users::Role;

impl NameResolver {
    pub(crate) fn is_temporary_view(&self, name: &TableName) -> bool {
        self.temporary_view(name, self.scope()).is_some()
    }

    /// Whether binding has met the view `name`.
    pub(crate) fn has_read_view(&self, name: &TableName, is_temporary: bool) -> Result<bool> {
        let id = self.view_id(name, is_temporary, self.scope())?;
        Ok(self.sources.lock().views.contains(&id))
    }

    fn view_id(&self, name: &TableName, is_temporary: bool, scope: NameScope<'_>) -> Result<String> {
        let stored = if is_temporary { None } else { self.qualified_in(name, scope)? };
        Ok(stored.map_or_else(|| TableName::bare(name.short()).to_sql().to_lowercase(), |it| it.id()))
    }

    /// The rows of `view`, which `name` has led to.
    pub(super) async fn named_view(
        &self,
        name: &TableName,
        view: &View,
        scope: NameScope<'_>,
    ) -> Result<Relation> {
        if scope.view_depth >= MAX_VIEW_DEPTH {
            return plan_err!(
                "the view {name} refers to itself, or lies within more than {MAX_VIEW_DEPTH} others"
            );
        }
        let is_temporary = self.temporary_view(name, scope).is_some();
        let id = self.view_id(name, is_temporary, scope)?;
        self.note_other_source();
        self.sources.lock().views.push(id);
        let authority = if is_temporary { scope.authority } else { self.authority_of(view, scope.authority) };
        let is_fenced = authority != scope.authority && self.user().role() == Role::Restricted;
        let scope = NameScope { is_in_stored_view: !is_temporary, authority, ..scope };
        let bound = self.view(view, DoubleQuotes::settled(view.double_quotes_name), scope).await;
        if is_fenced {
            self.runner.activity().state.lock().is_veiled = true;
        }
        let bound = bound.map_err(|error| if is_fenced { weir_error::withheld(error) } else { error });
        let bound = bound.and_then(|BoundQuery { plan, names }| {
            Relation::of_plan(BoundQuery { plan: if is_fenced { Fence::over(plan) } else { plan }, names })
        });
        let Some(origin) = &view.origin else { return bound };
        let plain = |zone: &str| {
            if ["Etc/UTC", "GMT", "Z", "+00:00"].contains(&zone) { "UTC".into() } else { zone.to_owned() }
        };
        if let Some(zone) = origin.zone.as_deref().filter(|it| plain(it) != plain(self.zone())) {
            return not_impl_err!(
                "the view {name} keeps the time zone {zone}; SET TIME ZONE '{zone}' to read it"
            );
        }
        bound.map_err(|error| error.context(format!("cannot read the view {name}")))
    }

    /// Binds a view that a statement with such `quotes` is about to make.
    pub(crate) async fn check_view(&self, view: &View, quotes: DoubleQuotes) -> Result<()> {
        Relation::of_plan(self.view(view, quotes, self.scope()).await?).map(drop)
    }

    async fn view(&self, view: &View, quotes: DoubleQuotes, outer: NameScope<'_>) -> Result<BoundQuery> {
        let parsed = parse(&view.sql, quotes)?;
        let Statement::Query(query) = parsed.tree else { return plan_err!("a view must be a query") };
        let scope = NameScope {
            catalog: &view.catalog,
            schema: &view.schema,
            foreign_to: view.origin.as_ref().map(|it| &*it.holder),
            view_depth: outer.view_depth + 1,
            ..outer
        };
        let mut bound = Binder::new(&self.sql, self, scope, &parsed.spellings).query(*query).await?;
        if let Some(origin) = &view.origin {
            let has = |name: &String| bound.names.iter().any(|it| it.to_lowercase() == name.to_lowercase());
            if !origin.outputs.is_empty() {
                bound = picked(bound, &origin.outputs)?;
            } else if !view.columns.is_empty() && view.columns.iter().all(has) {
                bound = picked(bound, &view.columns)?;
            }
        }
        match view.columns.len() {
            0 => {}
            named if named == bound.names.len() => bound.names = view.columns.clone(),
            named => {
                return plan_err!("the view names {named} columns, but its query has {}", bound.names.len());
            }
        }
        Ok(bound)
    }

    pub(super) fn temporary_view(&self, name: &TableName, scope: NameScope<'_>) -> Option<&View> {
        match name {
            TableName::Named { schema: None, name, .. } if !scope.is_in_stored_view => {
                self.temporary_views.get(&name.to_lowercase())
            }
            _ => None,
        }
    }
}

/// The columns of `query` that have these `names`.
fn picked(query: BoundQuery, names: &[String]) -> Result<BoundQuery> {
    let lower = |names: &[String]| names.iter().map(|it| it.to_lowercase()).collect_vec();
    let (own, columns) = (lower(&query.names), query.plan.schema().columns());
    // Spark has its own names for columns without an alias, such as `count(1)`.
    let is_in_place = |(own_name, name): (&String, String)| {
        *own_name == name
            || (!own.contains(&name) && name.contains(|it: char| !it.is_alphanumeric() && it != '_'))
    };
    if own.len() == names.len() && own.iter().zip(lower(names)).all(is_in_place) {
        return Ok(query);
    }
    let pick = |name: String| match own.iter().positions(|it| *it == name).exactly_one() {
        Ok(at) => Ok(Expr::Column(columns[at].clone())),
        Err(_) => plan_err!("its query has no single column {name}"),
    };
    let picked: Vec<_> = lower(names).into_iter().map(pick).try_collect()?;
    Ok(BoundQuery {
        plan: LogicalPlanBuilder::from(query.plan).project(picked)?.build()?,
        names: names.into(),
    })
}
