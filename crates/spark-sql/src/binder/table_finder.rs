//! Finds the tables of a query before it is planned, since DataFusion's planner cannot wait for a catalog.

use std::ops::ControlFlow;

use datafusion_common::TableReference;
use datafusion_sql::sqlparser::ast::{self, VisitorMut};
use weir_error::SERIAL_MARK;

use crate::file_options::with_spark_defaults;
use crate::generators::is_generator;
use crate::names::TableName;
use crate::select::mark_reused;
use crate::spellings::Spellings;
use crate::syntax;

/// Lists the tables of a query. Those that a name alone does not identify get one that does.
pub(super) struct TableFinder<'a> {
    spellings: &'a Spellings,
    /// One for each enclosing query.
    scopes: Vec<With>,
    pub(super) found: Vec<(TableReference, TableName, Option<Vec<ast::FunctionArg>>)>,
    /// Those whose alias names their columns.
    pub(super) renamed: Vec<TableReference>,
}

struct With {
    ctes: Vec<Cte>,
    /// How many of them are defined by now.
    defined: usize,
    is_recursive: bool,
}

struct Cte {
    name: String,
    /// DataFusion does not let a CTE hide another, so one that would gets another name.
    unique_name: String,
    columns: Vec<ast::TableAliasColumnDef>,
    readers: usize,
}

impl<'a> TableFinder<'a> {
    pub(super) fn new(spellings: &'a Spellings) -> Self {
        Self { spellings, scopes: Vec::new(), found: Vec::new(), renamed: Vec::new() }
    }

    fn cte(&mut self, name: &str) -> Option<&mut Cte> {
        let visible = self
            .scopes
            .iter_mut()
            .rev()
            .flat_map(|it| it.ctes.iter_mut().take(it.defined + usize::from(it.is_recursive)));
        visible.into_iter().find(|cte| cte.name == name)
    }
}

impl VisitorMut for TableFinder<'_> {
    type Break = datafusion_common::DataFusionError;

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Self::Break> {
        let mut ctes = Vec::new();
        for cte in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            let name = cte.alias.name.value.clone();
            if self.scopes.iter().flat_map(|it| &it.ctes).any(|it| it.name == name) {
                cte.alias.name.value = format!("{name}{SERIAL_MARK}cte{}", self.scopes.len());
            }
            let (unique_name, columns) = (cte.alias.name.value.clone(), cte.alias.columns.clone());
            ctes.push(Cte { name, unique_name, columns, readers: 0 });
        }
        self.scopes.push(With {
            ctes,
            defined: 0,
            is_recursive: query.with.as_ref().is_some_and(|with| with.recursive),
        });
        ControlFlow::Continue(())
    }

    /// Counts one more common table expression as defined. They are the first queries to be visited
    /// within their own.
    fn post_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Self::Break> {
        if let Some((own, with)) = self.scopes.pop().zip(query.with.as_mut()) {
            for (_, cte) in own.ctes.iter().zip(&mut with.cte_tables).filter(|it| it.0.readers > 1) {
                // DataFusion must see the union that a recursive one is.
                if !own.is_recursive || !matches!(*cte.query.body, ast::SetExpr::SetOperation { .. }) {
                    mark_reused(&mut cte.query);
                }
            }
        }
        if let Some(outer) = self.scopes.last_mut() {
            outer.defined += 1;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut ast::TableFactor) -> ControlFlow<Self::Break> {
        let ast::TableFactor::Table { name, alias, args, .. } = factor else {
            return ControlFlow::Continue(());
        };
        if args.is_some() && is_generator(name) {
            return ControlFlow::Continue(());
        }
        if let ([ast::ObjectNamePart::Identifier(own)], None) = (&mut name.0[..], &args)
            && let Some(cte) = self.cte(&own.value)
        {
            cte.readers += 1;
            // The reader repeats the names of the columns, where `select` sees how they were typed.
            if cte.unique_name != own.value || !cte.columns.is_empty() {
                let alias = alias.get_or_insert_with(|| syntax::alias(own.clone()));
                if alias.columns.is_empty() {
                    alias.columns = cte.columns.clone();
                }
                own.value = cte.unique_name.clone();
            }
            return ControlFlow::Continue(());
        }
        if let [ast::ObjectNamePart::Identifier(format), ast::ObjectNamePart::Identifier(path)] = &name.0[..]
            && ["parquet", "csv", "json", "text"].contains(&&*format.value)
            && path.value.contains('/')
        {
            let text = |text: String| {
                ast::FunctionArgExpr::Expr(ast::Expr::value(ast::Value::SingleQuotedString(text)))
            };
            let named = |(name, value): (String, String)| ast::FunctionArg::Named {
                name: name.as_str().into(),
                arg: text(value),
                operator: ast::FunctionArgOperator::RightArrow,
            };
            let options = with_spark_defaults(&format.value, &[]).into_iter().map(named);
            let all = [ast::FunctionArg::Unnamed(text(self.spellings.of(path)))]
                .into_iter()
                .chain(options)
                .collect();
            *args = Some(ast::TableFunctionArgs { args: all, settings: None });
            *name = ast::Ident::new(format!("read_{}", format.value)).into();
        }
        let table =
            TableName::of(name, self.spellings).map_or_else(ControlFlow::Break, ControlFlow::Continue)?;
        let parts: Vec<&str> =
            name.0.iter().filter_map(|part| Some(part.as_ident()?.value.as_str())).collect();
        let reference = match parts[..] {
            _ if args.is_some() || matches!(table, TableName::Path(_)) => {
                let own = ast::Ident::with_quote('`', table.short().to_lowercase());
                alias.get_or_insert(syntax::alias(own));
                let unique = format!("{}{SERIAL_MARK}{}", table.short().to_lowercase(), self.found.len());
                *name = ast::Ident::with_quote('`', &unique).into();
                TableReference::bare(unique)
            }
            [catalog, schema, table] => TableReference::full(catalog, schema, table),
            [schema, table] => TableReference::partial(schema, table),
            _ => TableReference::bare(parts.concat()),
        };
        self.renamed.extend(alias.as_ref().filter(|it| !it.columns.is_empty()).map(|_| reference.clone()));
        self.found.push((reference, table, args.take().map(|it| it.args)));
        ControlFlow::Continue(())
    }
}
