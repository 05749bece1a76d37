//! The statements that maintain a table.

use datafusion_common::{Result, plan_datafusion_err};
use datafusion_sql::sqlparser::ast::Expr;
use datafusion_sql::sqlparser::tokenizer::Token;

use super::StatementParser;
use crate::statement::{Optimize, Statement};

impl StatementParser<'_> {
    pub(super) fn optimize(&mut self) -> Result<Statement> {
        let table = self.table_name()?;
        let full = self.consume_words("full");
        let predicate = self.after("where", Self::expression)?;
        let zorder_by = self.after("zorder by", |parser| match parser.optional_list(Self::path)? {
            none if none.is_empty() => parser.separated(Self::path),
            columns => Ok(columns),
        })?;
        Ok(Statement::Optimize(Box::new(Optimize {
            table,
            full,
            purge: false,
            predicate,
            zorder_by: zorder_by.unwrap_or_default(),
            vorder: self.consume_words("vorder"),
        })))
    }

    pub(super) fn vacuum(&mut self) -> Result<Statement> {
        let table = self.table_name()?;
        self.one_of(&["full", "lite"]);
        let hours = self.after("retain", |parser| {
            let hours = parser.value()?;
            parser.one_of(&["hours", "hour"]).map_or_else(|| parser.expected("HOURS"), Ok)?;
            let number = hours.parse().ok().filter(|hours| (0.0..1e9).contains(hours));
            number
                .ok_or_else(|| plan_datafusion_err!("RETAIN takes a number of hours from 0 up, not {hours}"))
        })?;
        Ok(Statement::Vacuum { table, hours, dry_run: self.consume_words("dry run") })
    }

    pub(super) fn reorg(&mut self) -> Result<Statement> {
        self.consume_words("table");
        let (table, predicate) = (self.table_name()?, self.after("where", Self::expression)?);
        self.expect_words("apply")?;
        self.bracketed(|parser| parser.expect_words("purge"))?;
        Ok(Statement::Optimize(Box::new(Optimize {
            table,
            full: false,
            purge: true,
            predicate,
            zorder_by: Vec::new(),
            vorder: false,
        })))
    }

    pub(super) fn restore(&mut self) -> Result<Statement> {
        self.consume_words("table");
        let table = self.table_name()?;
        self.consume_words("to");
        let Some(travel) = self.travel()? else { return self.expected("VERSION AS OF or TIMESTAMP AS OF") };
        Ok(Statement::Restore { table, travel })
    }

    /// By now `VERSION AS OF x` has the form of an argument.
    pub(super) fn travel(&mut self) -> Result<Option<(String, Box<Expr>)>> {
        if !self.consume(Token::LParen) {
            return Ok(None);
        }
        let key = self.name()?;
        self.inner.expect_token(&Token::RArrow)?;
        let travel = (key, Box::new(self.expression()?));
        self.inner.expect_token(&Token::RParen)?;
        Ok(Some(travel))
    }

    pub(super) fn convert(&mut self) -> Result<Statement> {
        self.expect_words("to delta")?;
        let (name, has_statistics) = (self.table_name()?, !self.consume_words("no statistics"));
        let partitioned_by = self.after("partitioned by", |parser| parser.list(|parser| parser.column(0)))?;
        Ok(Statement::Convert { name, partitioned_by: partitioned_by.unwrap_or_default(), has_statistics })
    }

    /// `REFRESH`, `ANALYZE`, `CACHE` and `UNCACHE` do nothing: Weir sees each commit at once, caches by
    /// itself, and has its statistics from the log.
    pub(super) fn no_op(&mut self) -> Result<Statement> {
        self.consume_words("lazy");
        self.consume_words("table");
        self.consume_words("if exists");
        let table = self.table_name()?;
        if self.consume_words("compute") {
            self.rest();
        }
        Ok(Statement::NoOp(table))
    }
}
