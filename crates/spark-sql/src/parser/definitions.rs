//! The statements that define schemas, views and tables.

use datafusion_common::{Result, not_impl_err, plan_err};
use datafusion_sql::sqlparser::tokenizer::Token;
use weir_delta::{Column, GENERATION, Nested, Type, keys};

use super::StatementParser;
use super::constraints::Constraint;
use crate::statement::*;
use crate::types::{primitive_type, type_with_length};

/// Types within one another. The log's JSON cannot be read back from much deeper.
const MAX_TYPE_NESTING: usize = 32;

impl StatementParser<'_> {
    pub(super) fn create(&mut self) -> Result<Statement> {
        let replaces = self.consume_words("or replace");
        let is_temporary = self.one_of(&["temporary", "temp"]).is_some();
        self.consume_words("external");
        let kind = self.one_of(&["table", "view", "function", "schema", "database"]);
        let if_exists = match (replaces, self.consume_words("if not exists")) {
            (true, true) => return plan_err!("OR REPLACE and IF NOT EXISTS exclude each other"),
            (true, _) => IfExists::Replace,
            (_, true) => IfExists::Skip,
            _ => IfExists::Fail,
        };
        match kind {
            Some("view") => {
                let name = self.table_name()?;
                let (columns, schema) = self.view_columns()?;
                let (mut comment, mut properties) = (None, Vec::new());
                while let Some(clause) = self.one_of(&["comment", "tblproperties"]) {
                    match clause {
                        "comment" => comment = Some(self.value()?),
                        _ => properties.extend(self.list(Self::property)?),
                    }
                }
                let sql = match self.one_of(&["as", "using"]) {
                    Some("as") if schema.is_some() => {
                        return plan_err!("only a view USING a format has types for its columns");
                    }
                    Some("as") => self.text_of(|parser| Ok(parser.inner.parse_query()?))?,
                    Some(_) => self.file_query(schema)?,
                    None => return self.expected("AS"),
                };
                Ok(Statement::CreateView(CreateView {
                    name,
                    if_exists,
                    is_temporary,
                    columns,
                    comment,
                    properties,
                    sql,
                }))
            }
            Some("function") => self.create_function(if_exists, is_temporary),
            _ if is_temporary => not_impl_err!("temporary tables; use a temporary view"),
            Some("table") => self.create_table(if_exists),
            Some(_) => {
                let name = self.schema_name()?;
                self.after("comment", Self::value)?;
                Ok(Statement::CreateSchema { name, if_not_exists: if_exists != IfExists::Fail })
            }
            None => self.expected("TABLE, VIEW, INDEX, FUNCTION or SCHEMA"),
        }
    }

    fn create_table(&mut self, if_exists: IfExists) -> Result<Statement> {
        let mut table = CreateTable::named(self.table_name()?, if_exists);
        self.optional_list(|parser| parser.table_element(&mut table))?;
        self.table_clauses(&mut table)?;
        if let Some(form) = self.one_of(&["like", "clone", "shallow clone", "deep clone"]) {
            let source = self.table_name()?;
            match form {
                "like" => table.like = Some(source),
                _ => {
                    table.clone =
                        Some(CloneOf { source, travel: self.travel()?, is_shallow: form == "shallow clone" })
                }
            }
            self.table_clauses(&mut table)?;
            let has_own = |it: &(String, String)| it.0.starts_with(keys::CONSTRAINT);
            if table.columns.len() + table.keys.len() + table.partitioned_by.len() + table.cluster_by.len()
                > 0
                || table.properties.iter().any(has_own)
            {
                return plan_err!(
                    "{} takes the columns, the constraints and the layout of its source",
                    form.to_uppercase()
                );
            }
        } else if self.consume_words("as") || self.starts_query() {
            table.query = Some(self.inner.parse_query()?);
        }
        Ok(Statement::CreateTable(Box::new(table)))
    }

    /// A column with its constraints, or a constraint of the table.
    fn table_element(&mut self, table: &mut CreateTable) -> Result<()> {
        let add = |table: &mut CreateTable, constraint| match constraint {
            Constraint::Check { name, sql } => {
                table.properties.push((format!("{}{name}", keys::CONSTRAINT), sql))
            }
            Constraint::Key(key) => table.keys.push(key),
        };
        if let Some(constraint) = self.constraint(None)? {
            add(table, constraint);
            return Ok(());
        }
        let mut column = self.column(0)?;
        while let Some(constraint) = self.constraint(Some(&column.name))? {
            add(table, constraint);
            self.column_options(&mut column, 0)?;
        }
        table.columns.push(column);
        Ok(())
    }

    fn table_clauses(&mut self, table: &mut CreateTable) -> Result<()> {
        while let Some(clause) =
            self.one_of(&["using", "partitioned by", "cluster by", "location", "comment", "tblproperties"])
        {
            match clause {
                "using" if self.consume_words("delta") => {}
                "using" => {
                    return not_impl_err!("tables USING {}; every table is a Delta table", self.name()?);
                }
                "partitioned by" => {
                    table.partitioned_by = self.list(|parser| parser.partition_column(&mut table.columns))?
                }
                "cluster by" => table.cluster_by = self.cluster_by()?,
                "location" => table.location = Some(self.value()?),
                "comment" => table.comment = Some(self.value()?),
                _ => table.properties.extend(self.list(Self::property)?),
            }
        }
        Ok(())
    }

    /// A column's name, or the definition of one more column.
    fn partition_column(&mut self, columns: &mut Vec<Column>) -> Result<String> {
        if matches!(self.inner.peek_nth_token_ref(1).token, Token::Comma | Token::RParen) {
            return self.name();
        }
        let column = self.column(0)?;
        columns.push(column.clone());
        Ok(column.name)
    }

    pub(super) fn cluster_by(&mut self) -> Result<Vec<Vec<String>>> {
        if self.consume_words("none") { Ok(Vec::new()) } else { self.list(Self::path) }
    }

    pub(super) fn property(&mut self) -> Result<(String, String)> {
        let key = self.key()?;
        self.consume(Token::Eq);
        Ok((key, self.value()?))
    }

    pub(super) fn column(&mut self, depth: usize) -> Result<Column> {
        let name = self.name()?;
        self.consume(Token::Colon);
        let mut column = Column::of(&name, self.column_type(depth)?);
        self.column_options(&mut column, depth)?;
        Ok(column)
    }

    fn column_options(&mut self, column: &mut Column, depth: usize) -> Result<()> {
        let options = [
            "not null",
            "null",
            "comment",
            "generated always as identity",
            "generated by default as identity",
            "generated always as",
            "default",
        ];
        while !self.has_spare_angle
            && let Some(option) = self.one_of(&options)
        {
            match option {
                "not null" | "null" => column.nullable = option == "null",
                "comment" => drop(column.metadata.insert("comment".into(), self.value()?.into())),
                "generated always as" => {
                    drop(column.metadata.insert(GENERATION.into(), self.stored_expression()?.into()))
                }
                "default" if depth > 0 => {
                    return plan_err!("the field {} cannot have a default; only a column can", column.name);
                }
                "default" => column.set_default_value(Some(self.default_value()?)),
                _ => self.identity(column, option.contains("default"))?,
            }
        }
        Ok(())
    }

    fn identity(&mut self, column: &mut Column, allows_explicit_insert: bool) -> Result<()> {
        let (mut start, mut step) = (1, 1);
        if self.consume(Token::LParen) {
            while let Some(option) = self.one_of(&["start with", "increment by"]) {
                let Ok(number) = self.value()?.parse() else {
                    return plan_err!("{} takes a BIGINT", option.to_uppercase());
                };
                *(if option == "start with" { &mut start } else { &mut step }) = number;
            }
            self.inner.expect_token(&Token::RParen)?;
        }
        weir_delta::Identity::declare(column, start, step, allows_explicit_insert)
    }

    pub(super) fn column_type(&mut self, depth: usize) -> Result<Type> {
        let Some(kind) = self.one_of(&["struct", "array", "map"]) else {
            let typed = self.inner.parse_data_type()?;
            if let Some(kind) = type_with_length(&typed)? {
                return Ok(kind);
            }
            return match primitive_type(&typed, "UTC")? {
                Some(kind) => Ok(Column::new("", &kind)?.kind),
                None => not_impl_err!("the column type {typed}"),
            };
        };
        if depth == MAX_TYPE_NESTING {
            return plan_err!("a type may be nested at most {MAX_TYPE_NESTING} deep");
        }
        self.inner.expect_token(&Token::Lt)?;
        let nested = match kind {
            "struct" => Nested::Struct { fields: self.separated(|parser| parser.column(depth + 1))? },
            "array" => Nested::Array { element_type: self.column_type(depth + 1)?, contains_null: true },
            _ => {
                let key_type = self.column_type(depth + 1)?;
                self.inner.expect_token(&Token::Comma)?;
                Nested::Map { key_type, value_type: self.column_type(depth + 1)?, value_contains_null: true }
            }
        };
        if !std::mem::take(&mut self.has_spare_angle) && !self.consume(Token::Gt) {
            self.has_spare_angle = depth > 0 && self.consume(Token::ShiftRight);
            if !self.has_spare_angle {
                return self.expected(">");
            }
        }
        Ok(Type::Nested(Box::new(nested)))
    }

    pub(super) fn drop(&mut self) -> Result<Statement> {
        let kind = self.one_of(&["table", "view", "schema", "database"]);
        let if_exists = self.consume_words("if exists");
        match kind {
            Some(kind @ ("table" | "view")) => {
                let (name, is_view) = (self.table_name()?, kind == "view");
                let force = !is_view && self.one_of(&["force", "purge"]) == Some("force");
                Ok(Statement::Drop { name, is_view, if_exists, force })
            }
            Some(_) => {
                let name = self.schema_name()?;
                Ok(Statement::DropSchema {
                    name,
                    if_exists,
                    cascade: self.one_of(&["cascade", "restrict"]) == Some("cascade"),
                })
            }
            None => self.expected("TABLE, VIEW, INDEX, FUNCTION or SCHEMA"),
        }
    }
}
