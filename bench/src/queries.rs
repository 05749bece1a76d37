//! The queries to run: those of TPC-H, or those in a user's files.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use itertools::Itertools;
use weir_client::{Result, read_file};

const NAME_MARK: &str = "-- name:";

/// For each TPC-H query, the parameters that the specification validates with, and the rows that it asks for.
const TPCH: [(&str, Option<u32>); 22] = [
    ("90", None),
    ("15|BRASS|EUROPE", Some(100)),
    ("BUILDING|1995-03-15", Some(10)),
    ("1993-07-01", None),
    ("ASIA|1994-01-01", None),
    ("1994-01-01|0.06|24", None),
    ("FRANCE|GERMANY", None),
    ("BRAZIL|AMERICA|ECONOMY ANODIZED STEEL", None),
    ("green", None),
    ("1993-10-01", Some(20)),
    ("GERMANY|0.0001", None),
    ("MAIL|SHIP|1994-01-01", None),
    ("special|requests", None),
    ("1995-09-01", None),
    ("1996-01-01", None),
    ("Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9", None),
    ("Brand#23|MED BOX", None),
    ("300", Some(100)),
    ("Brand#12|Brand#23|Brand#34|1|10|20", None),
    ("forest|1994-01-01|CANADA", None),
    ("SAUDI ARABIA", Some(100)),
    ("13|31|23|29|30|18|17", None),
];

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Source {
    /// Queries that are built in
    #[arg(long, env = "WEIR_SUITE")]
    suite: Option<Suite>,
    /// A .sql file or a folder of them. A file is one query, or one for each `-- name: NAME` line
    #[arg(long, env = "WEIR_SQL", value_name = "PATH")]
    sql: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    Tpch,
}

pub(crate) struct Query {
    pub(crate) name: String,
    pub(crate) sql: String,
    /// The answer at scale factor 1, if one is published.
    pub(crate) published: Option<&'static str>,
}

impl Source {
    pub(crate) fn queries(&self) -> Result<Vec<Query>> {
        let Some(path) = &self.sql else { return (1..).zip(TPCH).map(tpch).collect() };
        let mut files = vec![path.clone()];
        if path.is_dir() {
            files = std::fs::read_dir(path)?.map_ok(|entry| entry.path()).try_collect()?;
            files.retain(|file| file.extension().is_some_and(|it| it == "sql"));
        }
        let queries: Vec<_> = files.iter().sorted().map(|file| in_file(file)).flatten_ok().try_collect()?;
        match queries.iter().map(|query| &query.name).find(|name| name.contains(['/', '\\'])) {
            _ if queries.is_empty() => Err(format!("{} holds no query", path.display()).into()),
            Some(name) => {
                Err(format!("the name {name} must do as that of a file, so it can hold no slash").into())
            }
            None => Ok(queries),
        }
    }
}

fn in_file(path: &Path) -> Result<Vec<Query>> {
    let text = read_file(path)?;
    let query = |name: &str, sql: &str| Query { name: name.trim().into(), sql: sql.into(), published: None };
    let named = text.split(NAME_MARK).skip(1).filter_map(|part| part.split_once('\n'));
    let named = named.map(|(name, sql)| query(name, sql)).collect_vec();
    Ok(if named.is_empty() {
        vec![query(&path.file_stem().unwrap_or_default().to_string_lossy(), &text)]
    } else {
        named
    })
}

fn tpch((number, (parameters, limit)): (i32, (&str, Option<u32>))) -> Result<Query> {
    let template = tpchgen::q_and_a::queries::query(number).ok_or("a TPC-H query is missing")?;
    let mut sql = template.replace("day (3)", "day").replace("revenue:s", "revenue0");
    // From the last, since `:1` starts `:10`.
    for (at, value) in parameters.split('|').collect_vec().into_iter().enumerate().rev() {
        sql = sql.replace(&format!(":{}", at + 1), value);
    }
    if let Some((before_drop, _)) = sql.split_once("drop view") {
        sql = before_drop.replace("create view", "create or replace temporary view");
    }
    if let Some(rows) = limit {
        sql = format!("{} limit {rows}", sql.trim_end().trim_end_matches(';'));
    }
    Ok(Query { name: format!("q{number:02}"), sql, published: tpchgen::q_and_a::answers_sf1::answer(number) })
}
