//! The select list: `*`, `t.*` and `s.*` spelled out, and a name for each item.

use std::collections::HashSet;

use arrow::datatypes::{DataType, FieldRef};
use datafusion_common::{Result, not_impl_err, plan_err};
use datafusion_sql::sqlparser::ast::*;

use super::from::Scope;
use super::{Item, SelectPlanner};
use crate::rewrite::{column_name, synonyms};
use crate::syntax::{Step, call, field_of, name_from, node_count, parts_of, reference, text, walk};

/// Each field that is left out multiplies the expression by the number of the others.
const MAX_FIELD_NODES: usize = 20_000;

impl Item {
    pub(super) fn new(expr: Expr, name: Ident) -> Self {
        Self { expr, names: vec![name] }
    }

    pub(super) fn is_named(&self, name: &Ident) -> bool {
        matches!(&self.names[..], [own] if own.value == name.value)
    }
}

impl SelectPlanner<'_> {
    pub(super) fn items(&mut self, given: Vec<SelectItem>, scope: &Scope) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for item in given {
            let mut item = match item {
                SelectItem::Wildcard(options) => {
                    let all = self.star(&[], scope)?;
                    items.extend(self.with_options(all, options, scope)?);
                    continue;
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                    let all = self.star(&parts_of(&name), scope)?;
                    items.extend(self.with_options(all, options, scope)?);
                    continue;
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::Expr(expr), _) => {
                    return not_impl_err!("{expr}.*; give the struct a name in a subquery");
                }
                SelectItem::ExprWithAlias { expr, alias } => Item::new(expr, alias),
                SelectItem::ExprWithAliases { expr, aliases } => Item { expr, names: aliases },
                SelectItem::UnnamedExpr(expr) => {
                    let name = column_name(&expr).cloned().unwrap_or_else(|| Ident::new(self.unique("col")));
                    Item::new(expr, name)
                }
            };
            self.resolve_names(&mut item.expr, scope)?;
            items.push(item);
        }
        Ok(items)
    }

    /// The columns of the table `path`, or the fields of that struct. An empty path is the whole `FROM`.
    fn star(&mut self, path: &[Ident], scope: &Scope) -> Result<Vec<Item>> {
        let item = |column: &datafusion_common::Column| {
            let name = scope.hidden.iter().find(|it| it.1 == *column).map_or(&column.name, |it| &it.0);
            self.item_of(&scope.plan, column, name)
        };
        if path.is_empty() {
            return match scope.visible.is_empty() {
                true => plan_err!("* needs a FROM with columns"),
                false => Ok(scope.visible.iter().map(item).collect()),
            };
        }
        let mut columns = scope.plan.schema().columns();
        columns.retain(|it| {
            it.name != weir_delta::LINEAGE
                && path.len() == 1
                && it.relation.as_ref().is_some_and(|table| super::names::is_table(table, path))
        });
        if !columns.is_empty() {
            return Ok(columns.iter().map(item).collect());
        }
        let mut value = name_from(path);
        self.resolve_names(&mut value, scope)?;
        let kind = self.type_of(&value, scope.plan.schema()).ok().filter(|it| !weir_delta::is_variant(it));
        let Some(DataType::Struct(fields)) = kind else {
            return plan_err!("{value}.* needs a table or a struct of that name");
        };
        let item =
            |name: &String| Item::new(field_of(value.clone(), &[Ident::new(name)]), self.made_name(name));
        Ok(fields.iter().map(|field| item(field.name())).collect())
    }

    fn with_options(
        &mut self,
        mut items: Vec<Item>,
        options: WildcardAdditionalOptions,
        scope: &Scope,
    ) -> Result<Vec<Item>> {
        let WildcardAdditionalOptions {
            wildcard_token: _,
            opt_ilike: None,
            opt_exclude,
            opt_except,
            opt_replace,
            opt_rename: None,
            opt_alias: None,
        } = options
        else {
            return not_impl_err!("*{options}");
        };
        let excluded = match opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => vec![name],
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => Vec::new(),
        };
        let excepted =
            opt_except.into_iter().flat_map(|it| [vec![it.first_element], it.additional_elements].concat());
        for path in excepted.map(|name| vec![name]).chain(excluded.iter().map(parts_of)) {
            self.leave_out(&mut items, &path, scope)?;
        }
        for mut new in opt_replace.into_iter().flat_map(|it| it.items) {
            let Some(item) = items.iter_mut().find(|item| item.is_named(&new.column_name)) else {
                return plan_err!("there is no column {} to replace", new.column_name);
            };
            self.resolve_names(&mut new.expr, scope)?;
            *item = Item::new(new.expr, new.column_name);
        }
        if items.is_empty() { plan_err!("* is left without a column") } else { Ok(items) }
    }

    /// Takes a column, or a field of one, out of what a star stands for.
    fn leave_out(&mut self, items: &mut Vec<Item>, path: &[Ident], scope: &Scope) -> Result<()> {
        let found = scope.find(path).filter(|_| path.len() > 1);
        let (column, fields) = found.map_or((None, &path[1..]), |(column, fields)| (Some(column), fields));
        let name = &path[path.len() - fields.len() - 1];
        let is_qualified = path.len() > fields.len() + 1;
        let is_it = |item: &Item| {
            item.is_named(name)
                && column.as_ref().is_none_or(|it| !is_qualified || item.expr == reference(it))
        };
        let Some(at) = items.iter().position(is_it) else {
            return plan_err!("there is no column {} to leave out", name_from(path));
        };
        if fields.is_empty() {
            items.retain(|item| !is_it(item));
        } else {
            let kind = self.type_of(&items[at].expr, scope.plan.schema())?;
            items[at].expr = without_field(items[at].expr.clone(), &kind, fields)?;
        }
        Ok(())
    }

    /// Spells out the stars among the arguments of calls, but for that of `count(*)`.
    pub(super) fn expand_star_arguments(&mut self, tree: &mut impl VisitMut, scope: &Scope) -> Result<()> {
        walk(tree, |expr| {
            let Expr::Function(Function { name, args: FunctionArguments::List(list), .. }) = expr else {
                return Ok(Step::Into);
            };
            let is_star = |it: &FunctionArg| {
                matches!(
                    it,
                    FunctionArg::Unnamed(FunctionArgExpr::Wildcard | FunctionArgExpr::QualifiedWildcard(_))
                )
            };
            if !list.args.iter().any(is_star) {
                return Ok(Step::Into);
            }
            let name = name.to_string();
            if name == "count"
                && list.args.len() == 1
                && list.duplicate_treatment != Some(DuplicateTreatment::Distinct)
            {
                return match &list.args[0] {
                    FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => Ok(Step::Into),
                    other => plan_err!("count({other}) is ambiguous; write count(*), or list the columns"),
                };
            }
            let mut items = Vec::new();
            for argument in std::mem::take(&mut list.args) {
                match argument {
                    FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => items.extend(self.star(&[], scope)?),
                    FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(name)) => {
                        items.extend(self.star(&parts_of(&name), scope)?)
                    }
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => {
                        let name = column_name(&value)
                            .cloned()
                            .unwrap_or_else(|| Ident::new(format!("col{}", items.len() + 1)));
                        items.push(Item::new(value, name));
                    }
                    other => return not_impl_err!("{other} beside * in a call"),
                }
            }
            if name == "struct" {
                let field = |item: Item| [text(self.shared.names.of_name(&item.names[0])), item.expr];
                *expr = call("named_struct", items.into_iter().flat_map(field).collect());
                return Ok(Step::Into);
            }
            list.args =
                items.into_iter().map(|it| FunctionArg::Unnamed(FunctionArgExpr::Expr(it.expr))).collect();
            if let Some(meaning) = synonyms::expand(expr, &self.shared.names.spellings) {
                *expr = meaning;
            }
            Ok(Step::Into)
        })
    }

    /// DataFusion needs the names to differ, and SQL does not.
    pub(super) fn with_unique_names(&self, items: Vec<Item>) -> Vec<SelectItem> {
        let mut taken = HashSet::new();
        let named = |Item { expr, mut names }| {
            let alias = match names.pop() {
                Some(name) if taken.insert(name.value.clone()) => name,
                other => Ident::with_quote(
                    '`',
                    self.unique(&other.map(|it| self.shared.names.of_name(&it)).unwrap_or_default()),
                ),
            };
            SelectItem::ExprWithAlias { expr, alias }
        };
        items.into_iter().map(named).collect()
    }
}

/// The struct `value` without the field that `path` leads to. As in Spark, a null becomes a struct of nulls.
fn without_field(value: Expr, kind: &DataType, path: &[Ident]) -> Result<Expr> {
    let is_it = |field: &FieldRef| field.name().to_lowercase() == path[0].value;
    let fields = match kind {
        DataType::Struct(fields) if fields.iter().any(is_it) => fields,
        _ => return plan_err!("there is no field {} to leave out", path[0]),
    };
    if node_count(&value) * fields.len() > MAX_FIELD_NODES {
        return not_impl_err!("leaving out so many fields of a struct; list the others in named_struct");
    }
    let mut kept = Vec::new();
    for field in fields.iter().filter(|it| path.len() > 1 || !is_it(it)) {
        let own = field_of(value.clone(), &[Ident::new(field.name())]);
        kept.extend([
            text(field.name()),
            if is_it(field) { without_field(own, field.data_type(), &path[1..])? } else { own },
        ]);
    }
    Ok(call("named_struct", kept))
}
