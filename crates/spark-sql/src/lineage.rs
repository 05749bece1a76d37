//! `_metadata` and `input_file_name()`. Tables gain their hidden column only for a query that asks for it.

use std::ops::ControlFlow;

use datafusion_sql::sqlparser::ast::*;

use crate::syntax::{arguments, path_of};

/// What a call of `input_file_name` becomes a field of.
pub(crate) const INPUT_FILE: &str = "input_file_name()";

/// As in Spark, more underscores lead to the hidden column of a table that has a `_metadata` of its own.
pub(crate) fn is_lineage(name: &Ident) -> bool {
    name.value == INPUT_FILE
        || (name.value.starts_with('_') && name.value.trim_start_matches('_') == "metadata")
}

pub(crate) fn as_field(call: &Function) -> Option<Expr> {
    let is_it =
        matches!(&call.name.0[..], [ObjectNamePart::Identifier(name)] if name.value == "input_file_name");
    (is_it && arguments(call)?.is_empty())
        .then(|| Expr::CompoundIdentifier(vec![Ident::with_quote('`', INPUT_FILE), Ident::new("file_path")]))
}

pub(crate) fn is_asked_for(query: &Query) -> bool {
    query.visit(&mut Finder).is_break()
}

struct Finder;

impl Visitor for Finder {
    type Break = ();

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        let is_it = |item: &SelectItem| match item {
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                name.0.iter().filter_map(ObjectNamePart::as_ident).any(is_lineage)
            }
            _ => false,
        };
        if select.projection.iter().any(is_it) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        if path_of(expr).is_some_and(|path| path.iter().any(is_lineage)) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}
