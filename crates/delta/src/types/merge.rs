//! Merges schemas, as schema evolution and `CONVERT TO DELTA` do.

use serde_json::{Value, json};

use super::{Column, Nested, Type};

pub(super) const TYPE_CHANGES: &str = "delta.typeChanges";

/// Adds to `columns` what only `more` has. The types that are there stay, but for `void`.
pub fn merge_columns(columns: &mut Vec<Column>, more: Vec<Column>) {
    for column in more {
        match columns.iter_mut().find(|known| known.is_named(&column.name)) {
            Some(known) => merge_types(&mut known.kind, column.kind),
            None => columns.push(column),
        }
    }
}

fn merge_types(known: &mut Type, other: Type) {
    if known.is("void") {
        return *known = other;
    }
    let (Type::Nested(known), Type::Nested(other)) = (known, other) else { return };
    match (&mut **known, *other) {
        (Nested::Struct { fields }, Nested::Struct { fields: more }) => merge_columns(fields, more),
        (Nested::Array { element_type: known, .. }, Nested::Array { element_type: other, .. })
        | (Nested::Map { value_type: known, .. }, Nested::Map { value_type: other, .. }) => {
            merge_types(known, other)
        }
        _ => {}
    }
}

impl Column {
    /// Takes each type of `wanted` that its own widens to, at any depth, and records that as the protocol asks.
    pub fn widen_to(&mut self, wanted: &Type) {
        let mut changes = Vec::new();
        widen(&mut self.kind, wanted, &[], &mut changes);
        if !changes.is_empty()
            && let Some(known) = self.metadata.entry(TYPE_CHANGES).or_insert(json!([])).as_array_mut()
        {
            known.extend(changes);
        }
    }
}

/// `within` are the steps from the nearest field to `kind`: `element`, `key` or `value`.
fn widen(kind: &mut Type, wanted: &Type, within: &[&str], changes: &mut Vec<Value>) {
    if let Some(fields) = kind.fields_mut() {
        for field in fields {
            if let Some(wanted) = wanted.fields().iter().find(|it| it.is_named(&field.name)) {
                field.widen_to(&wanted.kind);
            }
        }
    } else if kind.nested().is_some() {
        for (own, (step, wanted, _)) in kind.children_mut().into_iter().zip(wanted.children()) {
            widen(own, wanted, &[within, &[step]].concat(), changes);
        }
    } else if kind != wanted && kind.widens_to(wanted) {
        let mut change = json!({"fromType": std::mem::replace(kind, wanted.clone()), "toType": wanted});
        if !within.is_empty() {
            change["fieldPath"] = json!(within.join("."));
        }
        changes.push(change);
    }
}
