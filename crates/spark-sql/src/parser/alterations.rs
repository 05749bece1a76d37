//! `ALTER TABLE`, `ALTER VIEW` and `COMMENT ON`.

use datafusion_common::{Result, not_impl_err};
use datafusion_sql::sqlparser::tokenizer::Token;

use super::StatementParser;
use super::constraints::Constraint;
use crate::names::TableName;
use crate::statement::{Alteration, ColumnChange, Position, Statement, ViewChange};

type Changes = Vec<(Vec<String>, ColumnChange)>;

impl StatementParser<'_> {
    pub(super) fn alter(&mut self) -> Result<Statement> {
        let is_view =
            self.one_of(&["table", "view"]).map_or_else(|| self.expected("TABLE or VIEW"), Ok)? == "view";
        let name = self.table_name()?;
        if self.consume_words("rename to") {
            return Ok(Statement::Rename { name, is_view, to: self.table_name()? });
        }
        let change = match self.property_change()? {
            Some(alteration) if is_view => ViewChange::Notes(alteration),
            Some(alteration) => return Ok(Statement::Alter { table: name, alteration }),
            None if !is_view => return Ok(Statement::Alter { table: name, alteration: self.alteration()? }),
            None if self.consume_words("as") || self.starts_query() => {
                ViewChange::Query(self.text_of(|parser| Ok(parser.inner.parse_query()?))?)
            }
            None => return self.expected("AS, RENAME TO, or SET or UNSET TBLPROPERTIES"),
        };
        Ok(Statement::AlterView { name, change })
    }

    fn property_change(&mut self) -> Result<Option<Alteration>> {
        Ok(Some(match self.one_of(&["set tblproperties", "unset tblproperties"]) {
            Some("set tblproperties") => Alteration::Set(self.list(Self::property)?),
            Some(_) => {
                Alteration::Unset { if_exists: self.consume_words("if exists"), keys: self.list(Self::key)? }
            }
            None => return Ok(None),
        }))
    }

    fn alteration(&mut self) -> Result<Alteration> {
        let forms = [
            "cluster by",
            "drop constraint",
            "drop primary key",
            "drop foreign key",
            "rename column",
            "drop feature",
            "add",
            "drop",
            "alter",
            "change",
        ];
        let form = self.one_of(&forms);
        Ok(match form {
            Some("cluster by") => Alteration::ClusterBy(self.cluster_by()?),
            Some("add") if let Some(constraint) = self.constraint(None)? => match constraint {
                Constraint::Check { name, sql } => Alteration::AddConstraint { name, sql },
                Constraint::Key(key) => Alteration::AddKey(key),
            },
            Some("drop constraint" | "drop primary key" | "drop foreign key") => {
                let if_exists = self.consume_words("if exists");
                let alteration = match form {
                    Some("drop constraint") => Alteration::DropConstraint { name: self.name()?, if_exists },
                    Some("drop primary key") => Alteration::DropKey { columns: Vec::new(), if_exists },
                    _ => Alteration::DropKey { columns: self.list(Self::name)?, if_exists },
                };
                self.one_of(&["restrict", "cascade"]);
                alteration
            }
            Some("rename column") => {
                let path = self.path()?;
                self.expect_words("to")?;
                Alteration::Columns(vec![(path, ColumnChange::Rename(self.name()?))])
            }
            Some("drop feature") => return not_impl_err!("ALTER TABLE .. DROP FEATURE"),
            Some(verb) => Alteration::Columns(self.column_changes(verb)?),
            None => {
                return self
                    .expected("SET or UNSET TBLPROPERTIES, CLUSTER BY, ADD, DROP, RENAME or ALTER COLUMN");
            }
        })
    }

    fn column_changes(&mut self, verb: &str) -> Result<Changes> {
        self.one_of(&["columns", "column"]);
        let if_exists = verb == "drop" && self.consume_words("if exists");
        let item = |parser: &mut Self| match verb {
            "add" => parser.new_column(),
            "drop" => Ok(vec![(parser.path()?, ColumnChange::Drop { if_exists })]),
            _ => parser.changed_column(),
        };
        let is_bracketed = self.inner.peek_token_ref().token == Token::LParen;
        Ok(if is_bracketed { self.list(item)? } else { self.separated(item)? }.concat())
    }

    fn new_column(&mut self) -> Result<Changes> {
        let mut path = Vec::new();
        while self.inner.peek_nth_token_ref(1).token == Token::Period {
            path.push(self.name()?);
            self.inner.advance_token();
        }
        let column = self.column(0)?;
        path.push(column.name.clone());
        Ok(vec![(path, ColumnChange::Add(column, self.position()?))])
    }

    fn position(&mut self) -> Result<Option<Position>> {
        if self.consume_words("first") {
            Ok(Some(Position::First))
        } else {
            Ok(self.after("after", Self::name)?.map(Position::After))
        }
    }

    fn changed_column(&mut self) -> Result<Changes> {
        let (path, mut changes) = (self.path()?, Vec::new());
        let forms = ["type", "set not null", "drop not null", "set default", "drop default", "comment"];
        while let Some(form) = self.one_of(&forms) {
            changes.push(match form {
                "type" => ColumnChange::Retype(self.column_type(0)?),
                "comment" => ColumnChange::Comment(Some(self.value()?)),
                "set default" => ColumnChange::Default(Some(self.default_value()?)),
                "drop default" => ColumnChange::Default(None),
                _ => ColumnChange::Nullable(form == "drop not null"),
            });
        }
        changes.extend(self.position()?.map(ColumnChange::Move));
        if changes.is_empty() {
            return self.expected("TYPE, SET or DROP NOT NULL or DEFAULT, COMMENT, FIRST or AFTER");
        }
        Ok(changes.into_iter().map(|change| (path.clone(), change)).collect())
    }

    pub(super) fn comment(&mut self) -> Result<Statement> {
        let text = |parser: &mut Self| {
            parser.expect_words("is")?;
            (!parser.consume_words("null")).then(|| parser.value()).transpose()
        };
        if self.one_of(&["on table", "on view"]).is_some() {
            return Ok(Statement::Alter {
                table: self.table_name()?,
                alteration: Alteration::Comment(text(self)?),
            });
        }
        if !self.consume_words("on column") {
            return self.expected("ON TABLE, ON VIEW or ON COLUMN");
        }
        let mut path = self.path()?;
        let (Some(column), Some(name)) = (path.pop(), path.pop()) else {
            return self.expected("a table's name and a column's");
        };
        let table = match path.pop() {
            Some(format) if format.eq_ignore_ascii_case("delta") && name.contains('/') => {
                TableName::Path(name)
            }
            _ if path.len() > 1 => return self.expected("at most a catalog, a schema, a table and a column"),
            schema => TableName::Named { catalog: path.pop(), schema, name },
        };
        Ok(Statement::Alter {
            table,
            alteration: Alteration::Columns(vec![(vec![column], ColumnChange::Comment(text(self)?))]),
        })
    }
}
