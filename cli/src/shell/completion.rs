//! The names that Tab offers.

use arrow::array::AsArray;
use futures::TryStreamExt;
use weir_spark_sql::quoted;

use super::engine::Engine;
use crate::Result;

/// The words after which a table is named.
const BEFORE_TABLES: [&str; 16] = [
    "from",
    "join",
    "into",
    "update",
    "table",
    "view",
    "using",
    "describe",
    "desc",
    "history",
    "detail",
    "extended",
    "optimize",
    "vacuum",
    "clone",
    "overwrite",
];

/// Where the name starts that ends at `end` of `line`, and how it could go on.
pub(super) async fn candidates(engine: &Engine, line: &str, end: usize) -> (usize, Vec<String>) {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let start = line[..end].trim_end_matches(is_word).len();
    let path_start = line[..start].trim_end_matches(|c| is_word(c) || c == '.' || c == '`').len();
    let owner = line[path_start..start].strip_suffix('.');
    let statement = line[..path_start].rfind(';').map_or(0, |at| at + 1)
        ..line[end..].find(';').map_or(line.len(), |at| end + at);
    let tables = tables_in(&line[statement]);
    let last_word = line[..path_start].split_whitespace().last().unwrap_or_default().to_lowercase();
    let wants_table = BEFORE_TABLES.contains(&&*last_word);

    let mut asked = Vec::new();
    let is_meant = |(table, alias): &&(&str, Option<&str>)| {
        let names = [Some(*table), table.rsplit('.').next(), *alias];
        owner.is_none_or(|owner| names.into_iter().flatten().any(|it| it.eq_ignore_ascii_case(owner)))
    };
    if !wants_table {
        asked.extend(
            tables
                .iter()
                .filter(is_meant)
                .map(|(table, _)| (format!("SHOW COLUMNS IN {table}"), "col_name", "")),
        );
    }
    let mut names = ask(engine, asked, &line[start..end]).await;
    if names.is_empty() {
        let asked = match owner {
            Some(schema) => vec![(format!("SHOW TABLES IN {schema}"), "tableName", "")],
            None if last_word == "use" => vec![("SHOW SCHEMAS".into(), "databaseName", "")],
            None => {
                vec![("SHOW TABLES".into(), "tableName", ""), ("SHOW SCHEMAS".into(), "databaseName", ".")]
            }
        };
        names = ask(engine, asked, &line[start..end]).await;
    }
    (start, names)
}

/// The names with this `start` in a column of each statement's rows, each with an ending.
async fn ask(engine: &Engine, asked: Vec<(String, &str, &str)>, start: &str) -> Vec<String> {
    let mut names = Vec::new();
    for (sql, column, ending) in asked {
        let found = texts(engine, &sql, column).await.unwrap_or_default().into_iter();
        let found = found.filter(|name| name.to_lowercase().starts_with(&start.to_lowercase()));
        names
            .extend(found.filter(|name| !name.contains(char::is_control)).map(|name| quoted(&name) + ending));
    }
    names.sort();
    names.dedup();
    names
}

async fn texts(engine: &Engine, sql: &str, column: &str) -> Result<Vec<String>> {
    let batches: Vec<_> = engine.execute(sql).await?.batches.try_collect().await?;
    let columns = batches.iter().filter_map(|batch| batch.column_by_name(column)?.as_string_opt::<i32>());
    Ok(columns.flatten().flatten().map(String::from).collect())
}

/// The tables that an unfinished statement names, each with the word that may be its alias.
fn tables_in(statement: &str) -> Vec<(&str, Option<&str>)> {
    let words = statement.split(|c: char| !c.is_alphanumeric() && !"_.`".contains(c));
    let words: Vec<_> = words.filter(|it| !it.is_empty() && !it.eq_ignore_ascii_case("as")).collect();
    let names_table = |at: &usize| BEFORE_TABLES.contains(&&*words[at - 1].to_lowercase());
    (1..words.len()).filter(names_table).map(|at| (words[at], words.get(at + 1).copied())).collect()
}
