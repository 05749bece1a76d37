//! Makes a column of values of JSON, and accounts for whatever does not go into it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Fields};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datafusion_common::{Result, ScalarValue};
use itertools::Itertools;
use weir_delta::{Column, is_variant};
use weir_spark_functions::{Json, variants_of_json, write_json_name};

use crate::names::Names;
use crate::values::{Parsed, Values};

/// Nothing stands for a value that is missing or null.
pub(super) type Node<'a> = Option<&'a Json<'a>>;

/// A value that its column has not taken.
pub(super) struct Misfit {
    /// The steps from the column to it, each after a dot.
    pub(super) path: String,
    /// What follows "has".
    pub(super) what: String,
}

impl Misfit {
    pub(super) fn new(shown: &str, kind: &DataType) -> Self {
        let kind = Column::new("", kind).map_or("void".into(), |it| it.kind.to_string());
        Self { path: String::new(), what: format!("{shown:.100}, which is no {}", kind.to_uppercase()) }
    }

    fn within(self, step: &str) -> Self {
        Self { path: format!(".{step}{}", self.path), ..self }
    }
}

/// By row: the first misfit, and all that the values lack, as JSON.
#[derive(Default)]
pub(super) struct Losses {
    pub(super) misfits: BTreeMap<usize, Misfit>,
    pub(super) leftovers: BTreeMap<usize, String>,
}

impl Losses {
    /// For the losses of objects, whose leftovers lack their closing brace as yet.
    pub(super) fn leave(&mut self, row: usize, name: &str, json: &str) {
        let object = self.leftovers.entry(row).or_insert_with(|| "{".into());
        write_json_name(name, object);
        object.push_str(json);
    }

    pub(super) fn add_field(&mut self, name: &str, field: Self) {
        for (row, misfit) in field.misfits {
            self.misfits.entry(row).or_insert_with(|| misfit.within(name));
        }
        for (row, json) in field.leftovers {
            self.leave(row, name, &json);
        }
    }
}

pub(super) struct Converter<'v> {
    pub(super) values: &'v Values,
    /// Whether the leftovers are wanted.
    pub(super) rescues: bool,
}

impl Converter<'_> {
    pub(super) fn column(&self, nodes: &[Node], kind: &DataType) -> Result<(ArrayRef, Losses)> {
        let (values, mut losses) = match kind {
            _ if is_variant(kind) => (variants_of_json(nodes, false)?, Losses::default()),
            DataType::Struct(fields) => {
                let (columns, mut losses) = self.fields(nodes, fields)?;
                losses.leftovers.values_mut().for_each(|object| object.push('}'));
                let nulls = nodes.iter().map(|it| matches!(it, Some(Json::Object(_)))).collect();
                let structs =
                    StructArray::try_new_with_length(fields.clone(), columns, Some(nulls), nodes.len())?;
                (Arc::new(structs) as ArrayRef, losses)
            }
            DataType::List(_) | DataType::Map(..) => self.lists(nodes, kind)?,
            _ => (self.plain(nodes, kind)?, Losses::default()),
        };
        if let Some(nulls) = values.logical_nulls() {
            for (row, json) in nodes.iter().enumerate().filter_map(|(row, it)| Some((row, (*it)?))) {
                if nulls.is_null(row) {
                    losses.misfits.entry(row).or_insert_with(|| Misfit::new(&json.as_given(), kind));
                    losses.leftovers.extend(self.rescues.then(|| (row, json.as_given())));
                }
            }
        }
        Ok((values, losses))
    }

    /// A key finds its field in any letter case. Of one that comes twice, the last value counts.
    pub(super) fn fields(&self, nodes: &[Node], fields: &Fields) -> Result<(Vec<ArrayRef>, Losses)> {
        let (mut names, mut losses): (Names, _) =
            (fields.iter().map(|it| it.name()).collect(), Losses::default());
        let mut members: Vec<Vec<Node>> = vec![vec![None; nodes.len()]; fields.len()];
        // For each field, the last row that had it, and the key there.
        let mut seen = vec![(usize::MAX, ""); fields.len()];
        for (row, node) in nodes.iter().enumerate() {
            let Some(Json::Object(all)) = node else { continue };
            for (key, value) in all {
                match names.find(key) {
                    Some(at) if seen[at].0 != row || seen[at].1 == key => {
                        (members[at][row], seen[at]) = (value.present(fields[at].data_type()), (row, &**key));
                        continue;
                    }
                    Some(at) => {
                        let what = format!("the keys {} and {key}, which name one column", seen[at].1);
                        losses.misfits.entry(row).or_insert(Misfit { path: format!(".{key}"), what });
                        if **key == **fields[at].name() {
                            let other = std::mem::replace(
                                &mut members[at][row],
                                value.present(fields[at].data_type()),
                            );
                            other
                                .filter(|_| self.rescues)
                                .inspect(|it| losses.leave(row, seen[at].1, &it.as_given()));
                            seen[at].1 = key;
                            continue;
                        }
                    }
                    None => {}
                }
                if self.rescues && !value.is_null() {
                    losses.leave(row, key, &value.as_given());
                }
            }
        }
        let mut columns = Vec::new();
        for (field, nodes) in fields.iter().zip(members) {
            let (values, own) = self.column(&nodes, field.data_type())?;
            losses.add_field(field.name(), own);
            columns.push(values);
        }
        Ok((columns, losses))
    }

    /// Arrays or maps. One that loses anything is left over as a whole, and is null if it loses a whole element.
    fn lists(&self, nodes: &[Node], kind: &DataType) -> Result<(ArrayRef, Losses)> {
        let (DataType::List(field) | DataType::Map(field, _)) = kind else { return self.column(nodes, kind) };
        let pair = if let (DataType::Map(..), DataType::Struct(pair)) = (kind, field.data_type()) {
            Some(pair)
        } else {
            None
        };
        let (mut keys, mut children, mut rows, mut is_valid) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let are_keys = |all: &[(Cow<str>, Json)], kind: &DataType| {
            let keys = all.iter().map(|it| &*it.0).unique().map(Some);
            kind.is_string()
                || self.values.parse(keys, kind).is_ok_and(|Parsed { values, misfits }| {
                    let each = (0..values.len()).map(|at| ScalarValue::try_from_array(&values, at).ok());
                    misfits.is_empty() && each.collect_vec().iter().all_unique()
                })
        };
        let (mut ends, child) = (vec![0], pair.map_or(field, |it| &it[1]).data_type());
        for (row, node) in nodes.iter().enumerate() {
            is_valid.push(match node {
                Some(Json::Array(items)) if pair.is_none() => {
                    children.extend(items.iter().map(|it| it.present(child)));
                    true
                }
                Some(Json::Object(all)) if pair.is_some_and(|it| are_keys(all, it[0].data_type())) => {
                    for (key, value) in all.iter().rev().unique_by(|it| &it.0).collect_vec().into_iter().rev()
                    {
                        keys.push(Some(&**key));
                        children.push(value.present(child));
                    }
                    true
                }
                _ => false,
            });
            rows.resize(children.len(), row);
            ends.push(children.len() as i32);
        }
        let (values, inner) = self.column(&children, child)?;
        let mut losses = Losses::default();
        for (child, misfit) in inner.misfits {
            is_valid[rows[child]] &= values.is_valid(child);
            let step = if pair.is_some() { "value" } else { "element" };
            losses.misfits.entry(rows[child]).or_insert_with(|| misfit.within(step));
        }
        let left_over = inner.leftovers.keys().map(|&child| rows[child]).dedup();
        losses.leftovers = left_over.filter_map(|row| Some((row, nodes[row]?.as_given()))).collect();
        let (offsets, nulls) = (OffsetBuffer::new(ends.into()), Some(NullBuffer::from(is_valid)));
        let lists: ArrayRef = match pair {
            None => Arc::new(ListArray::try_new(field.clone(), offsets, values, nulls)?),
            Some(pair) => {
                let keys = self.values.parse(keys.into_iter(), pair[0].data_type())?.values;
                let entries = StructArray::try_new(pair.clone(), vec![keys, values], None)?;
                Arc::new(MapArray::try_new(field.clone(), offsets, entries, nulls, false)?)
            }
        };
        Ok((lists, losses))
    }

    /// A number is parsed from its own digits. As in Spark, bytes are in Base64, an integer is a timestamp in
    /// seconds, and anything is text.
    fn plain(&self, nodes: &[Node], kind: &DataType) -> Result<ArrayRef> {
        if *kind == DataType::Binary {
            let bytes = |node: &Node| {
                if let Some(Json::Text(text)) = node { BASE64_STANDARD.decode(&**text).ok() } else { None }
            };
            return Ok(Arc::new(nodes.iter().map(bytes).collect::<BinaryArray>()));
        }
        let (is_text, is_number) = (kind.is_string(), kind.is_numeric());
        let texts = nodes.iter().map(|node| match (*node)? {
            Json::Text(text) if is_text => Some(Cow::Borrowed(&**text)),
            Json::Text(text) if is_number => Some(self.values.number(text.trim_ascii())),
            Json::Text(text) => Some(text.trim_ascii().into()),
            Json::Integer(digits) | Json::Float(digits) => Some((*digits).into()),
            Json::Boolean(truth) => Some(if *truth { "true" } else { "false" }.into()),
            nested => is_text.then(|| nested.as_given().into()),
        });
        let values = self.values.parse(texts.collect_vec().iter().map(Option::as_deref), kind)?.values;
        let (DataType::Timestamp(_, Some(_)), Some(parsed)) =
            (kind, values.as_any().downcast_ref::<TimestampMicrosecondArray>())
        else {
            return Ok(values);
        };
        let counted =
            |node: &Node| if let Some(Json::Integer(digits)) = node { seconds(digits) } else { None };
        let micros = parsed.iter().zip(nodes).map(|(parsed, node)| parsed.or_else(|| counted(node)));
        Ok(Arc::new(micros.collect::<TimestampMicrosecondArray>().with_data_type(kind.clone())))
    }
}

/// In microseconds. A count that leads past the year 9999 is one of milliseconds, and would be misread.
fn seconds(digits: &str) -> Option<i64> {
    digits
        .parse::<i64>()
        .ok()
        .filter(|it| (-62_135_596_800..253_402_300_800).contains(it))
        .map(|it| it * 1_000_000)
}
