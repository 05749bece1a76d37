//! The lists of primary and foreign keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray, UInt8Array};
use tonic::Status;
use weir_coordinator::Session;
use weir_delta::TableKey;
use weir_spark_sql::TableName;

use crate::catalogs::ask_each;
use crate::messages::invalid;

/// Flight SQL's code for a rule that does nothing.
const NO_ACTION: u8 = 3;

/// A table as a command names it. What is left out matches anything.
pub(crate) struct Wanted {
    pub(crate) catalog: Option<String>,
    pub(crate) schema: Option<String>,
    pub(crate) table: String,
}

impl Wanted {
    fn is(&self, catalog: &str, schema: &str, table: &str) -> bool {
        let is_same = |own: &str, other: &str| own.to_lowercase() == other.to_lowercase();
        self.catalog.as_ref().is_none_or(|it| it.is_empty() || is_same(it, catalog))
            && self.schema.as_ref().is_none_or(|it| is_same(it, schema))
            && is_same(&self.table, table)
    }
}

/// The keys of `wanted`, or without one of every table of `catalog`, each after its catalog, its schema and its table.
async fn keys_of(
    session: &Session,
    catalog: Option<&str>,
    wanted: Option<&Wanted>,
) -> Result<Vec<(String, (String, String, TableKey))>, Status> {
    let ask = |catalog: String| async move {
        let Some(Wanted { schema: Some(schema), table, .. }) = wanted else {
            return session.all_keys(&catalog).await;
        };
        let keys = session.keys(&TableName::within(Some(&catalog), schema, table)).await?;
        Ok(keys.into_iter().map(|key| (schema.clone(), table.clone(), key)).collect())
    };
    let mut all = ask_each(session, catalog, ask).await?;
    all.retain(|(catalog, (schema, table, _))| wanted.is_none_or(|it| it.is(catalog, schema, table)));
    Ok(all)
}

type Columns = Vec<(String, ArrayRef, bool)>;

fn texts<'a>(
    name: &str,
    values: impl Iterator<Item = &'a str>,
    is_nullable: bool,
) -> (String, ArrayRef, bool) {
    (name.into(), Arc::new(StringArray::from_iter_values(values)), is_nullable)
}

/// The four columns that name each of `columns`, which are a catalog, a schema, a table and a column.
fn naming(prefix: &str, columns: &[[&str; 4]]) -> Columns {
    let names = ["catalog_name", "db_schema_name", "table_name", "column_name"].into_iter().enumerate();
    names
        .map(|(at, name)| texts(&format!("{prefix}{name}"), columns.iter().map(|it| it[at]), at < 2))
        .collect()
}

fn sequence(places: impl Iterator<Item = usize>) -> (String, ArrayRef, bool) {
    ("key_sequence".into(), Arc::new(Int32Array::from_iter_values(places.map(|at| at as i32 + 1))), false)
}

pub(crate) async fn primary(session: &Session, wanted: Wanted) -> Result<RecordBatch, Status> {
    let (keys, mut names, mut places) =
        (keys_of(session, wanted.catalog.as_deref(), Some(&wanted)).await?, Vec::new(), Vec::new());
    for (catalog, (schema, table, key)) in keys.iter().filter(|it| it.1.2.parent.is_none()) {
        names.extend(key.columns.iter().map(|column| [&**catalog, schema, table, column]));
        places.extend((0..key.columns.len()).map(|at| (&*key.name, at)));
    }
    let mut columns = naming("", &names);
    columns.extend([
        texts("key_name", places.iter().map(|it| it.0), true),
        sequence(places.iter().map(|it| it.1)),
    ]);
    RecordBatch::try_from_iter_with_nullable(columns).map_err(invalid)
}

/// The foreign keys that lead from `child` to `parent`.
pub(crate) async fn foreign(
    session: &Session,
    parent: Option<Wanted>,
    child: Option<Wanted>,
) -> Result<RecordBatch, Status> {
    let catalog = child.iter().chain(&parent).find_map(|it| it.catalog.as_deref());
    let keys = keys_of(session, catalog, child.as_ref()).await?;
    let (mut parents, mut children, mut places) = (Vec::new(), Vec::new(), Vec::new());
    for (catalog, (schema, table, key)) in &keys {
        let Some(to) = key
            .parent
            .as_ref()
            .filter(|to| parent.as_ref().is_none_or(|it| it.is(catalog, &to.schema, &to.table)))
        else {
            continue;
        };
        for (at, (own, referred)) in key.columns.iter().zip(&to.columns).enumerate() {
            parents.push([&**catalog, &to.schema, &to.table, referred]);
            children.push([&**catalog, schema, table, own]);
            places.push((&*key.name, at));
        }
    }
    let rule = |name: &str| {
        (name.into(), Arc::new(UInt8Array::from_value(NO_ACTION, places.len())) as ArrayRef, false)
    };
    let rest = vec![
        sequence(places.iter().map(|it| it.1)),
        texts("fk_key_name", places.iter().map(|it| it.0), true),
        ("pk_key_name".into(), Arc::new(StringArray::new_null(places.len())), true),
        rule("update_rule"),
        rule("delete_rule"),
    ];
    RecordBatch::try_from_iter_with_nullable(
        [naming("pk_", &parents), naming("fk_", &children), rest].concat(),
    )
    .map_err(invalid)
}
