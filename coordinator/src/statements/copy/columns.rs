//! Which of the files' columns a `COPY INTO` reads, and as what. One that goes straight into a column of the
//! table is parsed as that column's type.

use std::collections::HashSet;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::Result;
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, SelectItem, WildcardAdditionalOptions, visit_expressions,
};
use itertools::Itertools;
use weir_delta::Type;
use weir_formats::{ExtraFields, Found, Growth, Origin};
use weir_spark_sql::CopyInto;

use crate::context::Context;
use crate::write::{Target, constraint_using};

pub(super) struct Matcher<'a> {
    pub(super) context: &'a Context,
    pub(super) statement: &'a CopyInto,
    pub(super) target: &'a Target,
    pub(super) by_name: bool,
    pub(super) evolves: bool,
    pub(super) widens: bool,
    pub(super) rescues: bool,
}

pub(super) struct Fit {
    pub(super) columns: Vec<(Found, Type)>,
    /// The table's columns that they go into by position, unless that is all of them in order.
    pub(super) targets: Vec<String>,
    /// The table's columns that may need to be wider, with the types that they get their values in.
    pub(super) widened: Vec<(usize, Type)>,
}

/// An item of the select list: the column of the files that it is, or the path to a field of one, and its name.
struct Output {
    source: Vec<String>,
    name: String,
}

impl Matcher<'_> {
    pub(super) fn fit(&self, found: &[Found]) -> Result<Fit> {
        let (layout, mentioned) = (&self.target.layout, self.mentioned());
        let is_in_table = |it: &Found| layout.find(&it.name).is_ok();
        let is_read = |it: &&Found| match it.origin {
            _ if mentioned.contains(&it.name.to_lowercase()) => true,
            Origin::Data | Origin::RowNumbers | Origin::Rescued if !self.by_name => true,
            _ if !self.by_name => false,
            _ if is_in_table(it) || (self.evolves && it.is_shown) => true,
            Origin::Data => !self.rescues,
            Origin::Rescued => true,
            Origin::RowNumbers | Origin::Folder | Origin::Corrupt => false,
        };
        let (mut read, mut targets) =
            (found.iter().filter(is_read).collect_vec(), self.statement.columns.clone());
        let mut positions = self.positions(self.outputs(&read).len())?;
        if !self.by_name && self.statement.items.is_empty() {
            if self.statement.format == "json" && read.len() > 1 {
                // The keys of JSON have no order, so each goes into the column of its name.
                positions = read
                    .iter()
                    .map(|it| layout.find(&it.name).map_err(|error| error.context("JSON is matched by name")))
                    .try_collect()?;
                targets = positions.iter().map(|&at| layout.columns[at].name.clone()).collect();
            } else if read.len() > positions.len() {
                read.retain(|it| it.origin != Origin::RowNumbers);
            }
            // Files that have fewer columns than the table leave those to their folders.
            let plain = self.positions(usize::MAX)?;
            let place_of = |it: &Found| layout.find(&it.name).ok().filter(|_| it.origin == Origin::Folder);
            let (folders, places): (Vec<_>, Vec<_>) =
                found.iter().filter_map(|it| Some((it, place_of(it)?))).unzip();
            let others = plain.into_iter().filter(|at| !places.contains(at)).collect_vec();
            if !folders.is_empty() && others.len() == read.len() {
                let others =
                    if self.statement.format == "json" { positions[..read.len()].into() } else { others };
                read.extend(folders);
                positions = [others, places].concat();
                targets = positions.iter().map(|&at| layout.columns[at].name.clone()).collect();
            }
        }

        let (outputs, mut fit) =
            (self.outputs(&read), Fit { columns: Vec::new(), targets, widened: Vec::new() });
        for column in read {
            let (name, mut column, mut whole) = (column.name.to_lowercase(), column.clone(), None::<Type>);
            let is_special = matches!(column.origin, Origin::Rescued | Origin::Corrupt);
            for (at, output) in
                outputs.iter().enumerate().filter(|it| !is_special && it.1.source.first() == Some(&name))
            {
                let place =
                    if self.by_name { layout.find(&output.name).ok() } else { positions.get(at).copied() };
                let Some(at) = place else { continue };
                let (own, growth) = (layout.columns[at].kind.without_lengths(), self.growth_of(at)?);
                let kind = match &output.source[1..] {
                    [] => Some(column.kind_for(&own, growth)?),
                    path => column.fit_field(path, &own, growth)?,
                };
                fit.widened.extend(kind.clone().filter(|_| growth.widens).map(|kind| (at, kind)));
                // Of several types, an integer would cut off a fraction that another has let in.
                if output.source.len() == 1
                    && (whole.is_none() || own.widens_to(&Type::Primitive("decimal(38,0)".into())))
                {
                    whole = kind;
                }
            }
            let kind = whole.map_or_else(|| column.kind(), Ok)?;
            fit.columns.push((column, kind));
        }
        Ok(fit)
    }

    /// The table's columns that so many values go into by position. Generated ones count only if that fits.
    fn positions(&self, width: usize) -> Result<Vec<usize>> {
        let layout = &self.target.layout;
        match &self.statement.columns[..] {
            [] if width == layout.columns.len() => Ok((0..width).collect()),
            [] => Ok(layout.columns.iter().positions(|it| !it.is_derived()).collect()),
            _ if self.evolves => {
                Ok(self.statement.columns.iter().map_while(|it| layout.find(it).ok()).collect())
            }
            named => named.iter().map(|name| layout.find(name)).collect(),
        }
    }

    fn growth_of(&self, at: usize) -> Result<Growth> {
        let extra_fields = match () {
            () if self.evolves => ExtraFields::Add,
            () if self.rescues => ExtraFields::Rescue,
            () => ExtraFields::Refuse,
        };
        let column = &self.target.layout.columns[at];
        let widens = self.widens
            && !column.is_derived()
            && !self.target.layout.partitions.contains(&at)
            && constraint_using(self.context, self.target, &column.name)?.is_none();
        Ok(Growth { extra_fields, widens })
    }

    /// The names within the select list, in lower case.
    fn mentioned(&self) -> HashSet<String> {
        let mut names = HashSet::new();
        let ControlFlow::<Infallible>::Continue(()) = visit_expressions(&self.statement.items, |expr| {
            match expr {
                Expr::Identifier(name) => names.extend([name.value.clone()]),
                Expr::CompoundIdentifier(path) => names.extend(path.first().map(|it| it.value.clone())),
                _ => {}
            }
            ControlFlow::Continue(())
        });
        for item in &self.statement.items {
            if let SelectItem::Wildcard(options) = item {
                names.extend(left_out(options));
            }
        }
        names
    }

    fn outputs(&self, read: &[&Found]) -> Vec<Output> {
        let star = |options: &WildcardAdditionalOptions| {
            let replaced = options
                .opt_replace
                .iter()
                .flat_map(|it| &it.items)
                .map(|it| &it.column_name.value)
                .collect_vec();
            let (left_out, names) = (left_out(options), read.iter().map(|it| it.name.to_lowercase()));
            let kept = names.filter(|name| !left_out.contains(name));
            kept.map(|name| Output {
                source: Vec::from_iter((!replaced.contains(&&name)).then(|| name.clone())),
                name,
            })
            .collect_vec()
        };
        let outputs = |item: &SelectItem| match item {
            SelectItem::Wildcard(options) => star(options),
            SelectItem::UnnamedExpr(expr) => {
                vec![Output { source: source_of(expr), name: source_of(expr).pop().unwrap_or_default() }]
            }
            SelectItem::ExprWithAlias { expr, alias } => {
                vec![Output { source: source_of(expr), name: alias.value.clone() }]
            }
            _ => Vec::new(),
        };
        // Past an item of unknown width, no position is known.
        let is_counted = |item: &&SelectItem| self.by_name || !outputs(item).is_empty();
        match &self.statement.items[..] {
            [] => star(&Default::default()),
            items => items.iter().take_while(is_counted).flat_map(outputs).collect(),
        }
    }
}

fn source_of(expr: &Expr) -> Vec<String> {
    match expr {
        Expr::Identifier(name) => vec![name.value.clone()],
        Expr::CompoundIdentifier(path) => path.iter().map(|it| it.value.clone()).collect(),
        Expr::Nested(inner) => source_of(inner),
        _ => Vec::new(),
    }
}

fn left_out(options: &WildcardAdditionalOptions) -> Vec<String> {
    let excepted = options
        .opt_except
        .iter()
        .flat_map(|it| [&it.first_element].into_iter().chain(&it.additional_elements));
    let excluded = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => &[],
    };
    let whole = excluded.iter().filter_map(|name| name.0.iter().exactly_one().ok()?.as_ident());
    excepted.chain(whole).map(|it| it.value.clone()).collect()
}
