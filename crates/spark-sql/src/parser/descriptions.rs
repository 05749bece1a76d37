//! `SHOW` and `DESCRIBE`.

use datafusion_common::{Result, plan_err};
use datafusion_sql::sqlparser::tokenizer::Token;

use super::StatementParser;
use crate::names::{SchemaName, TableName};
use crate::statement::{Description, Show, Statement};

impl StatementParser<'_> {
    pub(super) fn show(&mut self) -> Result<Show> {
        if let Some(words) =
            self.one_of(&["functions", "all functions", "user functions", "system functions"])
        {
            return self.show_functions(words.trim_end_matches(" functions"));
        }
        if self.one_of(&["grants", "grant"]).is_some() {
            return self.show_grants();
        }
        let subjects = [
            "catalogs",
            "schemas",
            "databases",
            "tables",
            "views",
            "table extended",
            "create table",
            "columns",
            "partitions",
            "tblproperties",
            "indexes",
            "index",
            "advice",
        ];
        Ok(match self.one_of(&subjects) {
            Some("catalogs") => Show::Catalogs { pattern: self.pattern()? },
            Some("schemas" | "databases") => {
                let catalog = self.one_of(&["in", "from"]).map(|_| self.name()).transpose()?;
                Show::Schemas { catalog, pattern: self.pattern()? }
            }
            Some(what @ ("tables" | "views")) => Show::Tables {
                schema: self.in_schema()?,
                pattern: self.pattern()?,
                only_views: what == "views",
            },
            Some("table extended") => {
                Show::TableFacts { schema: self.in_schema()?, pattern: self.pattern()? }
            }
            Some("create table") => Show::Definition(self.table_name()?),
            Some("columns") => self.show_columns()?,
            Some("partitions") => {
                Show::Partitions { table: self.table_name()?, values: self.partition_clause()? }
            }
            Some("tblproperties") => {
                Show::Properties { table: self.table_name()?, key: self.optional_list(Self::key)?.pop() }
            }
            Some("advice") => Show::Advice(self.after("for", Self::table_name)?),
            Some(_) => {
                self.one_of(&["from", "in", "on"]).map_or_else(|| self.expected("FROM"), Ok)?;
                Show::Indexes(self.indexed_table()?)
            }
            None => {
                return self.expected(
                    "CATALOGS, SCHEMAS, TABLES, VIEWS, TABLE EXTENDED, CREATE TABLE, COLUMNS, PARTITIONS, FUNCTIONS, \
                     TBLPROPERTIES, INDEXES, GRANTS or ADVICE",
                );
            }
        })
    }

    fn show_columns(&mut self) -> Result<Show> {
        self.one_of(&["in", "from"]).map_or_else(|| self.expected("IN"), Ok)?;
        let agree = |a: Option<&String>, b: Option<&String>| {
            a.zip(b).is_none_or(|(a, b)| a.to_lowercase() == b.to_lowercase())
        };
        Ok(Show::Columns(match (self.table_name()?, self.in_schema()?) {
            (table, None) => table,
            (TableName::Named { catalog, schema: own, name }, Some(schema))
                if agree(own.as_ref(), Some(&schema.name))
                    && agree(catalog.as_ref(), schema.catalog.as_ref()) =>
            {
                TableName::Named { catalog: catalog.or(schema.catalog), schema: Some(schema.name), name }
            }
            (table, Some(schema)) => return plan_err!("{table} is not in the schema {}", schema.name),
        }))
    }

    fn in_schema(&mut self) -> Result<Option<SchemaName>> {
        self.one_of(&["in", "from"]).map(|_| self.schema_name()).transpose()
    }

    pub(super) fn pattern(&mut self) -> Result<Option<String>> {
        self.consume_words("like");
        self.peek_string().then(|| self.value()).transpose()
    }

    pub(super) fn describe(&mut self) -> Result<Statement> {
        if !self.is_last_name() && (self.consume_words("query") || self.starts_query()) {
            return Ok(Statement::Show(Show::Query(self.inner.parse_query()?)));
        }
        self.consume_words("table");
        let word = if self.is_last_name() {
            None
        } else {
            self.one_of(&["extended", "formatted", "detail", "history"])
        };
        let table = self.table_name()?;
        let kind = match word {
            None => Description::Columns,
            Some("detail") => Description::Detail,
            Some("history") if self.consume_words("limit") => {
                Description::History { limit: self.inner.parse_literal_uint()? as usize }
            }
            Some("history") => Description::History { limit: usize::MAX },
            Some(_) => Description::Extended,
        };
        Ok(Statement::Describe { table, kind })
    }

    /// Whether the next word can only be the start of a table's name.
    fn is_last_name(&self) -> bool {
        matches!(self.inner.peek_nth_token_ref(1).token, Token::EOF | Token::Period)
    }
}
