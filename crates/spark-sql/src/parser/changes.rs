//! The statements that change rows.

use datafusion_common::{Result, plan_err};
use datafusion_sql::sqlparser::ast::{Expr, Ident, With};
use datafusion_sql::sqlparser::tokenizer::Token;

use super::StatementParser;
use crate::statement::*;

impl StatementParser<'_> {
    /// Whether the `WITH` that comes next belongs to a statement that is no query.
    pub(super) fn leads_to_change(&self) -> bool {
        let (mut depth, mut last) = (0, &Token::EOF);
        for token in (self.inner.index()..).map(|at| &self.inner.token_at(at).token) {
            match token {
                Token::EOF => break,
                Token::LParen => depth += 1,
                Token::RParen => depth -= 1,
                Token::Word(word) if depth == 0 && *last == Token::RParen && word.value != "as" => {
                    return ["insert", "merge", "update", "delete"].contains(&&*word.value);
                }
                _ => {}
            }
            last = token;
        }
        false
    }

    pub(super) fn change_with(&mut self) -> Result<Statement> {
        let with_token = self.inner.next_token().into();
        let (recursive, cte_tables) =
            (self.consume_words("recursive"), self.separated(|parser| Ok(parser.inner.parse_cte()?))?);
        let (mut with, mut statement) = (With { with_token, recursive, cte_tables }, self.statement()?);
        match &mut statement {
            Statement::Change(change) => change.with = Some(with),
            Statement::Insert(insert) => {
                with.cte_tables
                    .extend(insert.query.with.take().into_iter().flat_map(|inner| inner.cte_tables));
                insert.query.with = Some(with);
            }
            Statement::Export(export) => {
                with.cte_tables
                    .extend(export.query.with.take().into_iter().flat_map(|inner| inner.cte_tables));
                export.query.with = Some(with);
            }
            _ => {}
        }
        Ok(statement)
    }

    pub(super) fn insert(&mut self) -> Result<Statement> {
        let evolves = self.consume_words("with schema evolution");
        let mut replace = match self.one_of(&["into", "overwrite"]) {
            Some("into") => Replace::Nothing,
            Some(_) => Replace::Overwrite,
            None => return self.expected("INTO or OVERWRITE"),
        };
        self.consume_words("table");
        let table = self.table_name()?;
        let partition = self.partition_clause()?;
        let columns = self.optional_list(Self::name)?;
        let by_name = self.consume_words("by name");
        if matches!(replace, Replace::Nothing) && self.consume_words("replace where") {
            replace = Replace::Where(Box::new(self.expression()?));
        }
        let query = self.inner.parse_query()?;
        Ok(Statement::Insert(Box::new(Insert {
            table,
            replace,
            partition,
            columns,
            by_name,
            evolves,
            query,
        })))
    }

    pub(super) fn partition_clause(&mut self) -> Result<Vec<(String, Option<Expr>)>> {
        let column = |parser: &mut Self| {
            Ok((parser.name()?, parser.consume(Token::Eq).then(|| parser.expression()).transpose()?))
        };
        Ok(self.after("partition", |parser| parser.list(column))?.unwrap_or_default())
    }

    pub(super) fn merge(&mut self) -> Result<Statement> {
        let evolves = self.consume_words("with schema evolution");
        self.consume_words("into");
        let mut change = Change { evolves, ..self.target("MERGE")? };
        self.expect_words("using")?;
        let source = self.inner.parse_table_factor()?;
        self.expect_words("on")?;
        change.source = Some((source, self.expression()?));
        while let Some(kind) =
            self.one_of(&["when matched", "when not matched by source", "when not matched"])
        {
            let is_insert = kind == "when not matched";
            self.consume_words("by target");
            let condition = self.after("and", Self::expression)?;
            self.expect_words("then")?;
            let effect = if is_insert { self.insert_effect()? } else { self.change_effect()? };
            let clauses = match kind {
                "when matched" => &mut change.matched,
                "when not matched" => &mut change.not_matched,
                _ if matches!(effect, Effect::Star) => return plan_err!("UPDATE SET * needs a source row"),
                _ => &mut change.not_matched_by_source,
            };
            if clauses.last().is_some_and(|last| last.condition.is_none()) {
                return plan_err!("only the last {} clause may lack a condition", kind.to_uppercase());
            }
            clauses.push(Clause { condition, effect });
        }
        if change.matched.len() + change.not_matched.len() + change.not_matched_by_source.len() == 0 {
            return self.expected("WHEN MATCHED or WHEN NOT MATCHED");
        }
        Ok(Statement::Change(Box::new(change)))
    }

    fn change_effect(&mut self) -> Result<Effect> {
        match self.one_of(&["delete", "update set"]) {
            Some("delete") => Ok(Effect::Delete),
            Some(_) if self.consume(Token::Mul) => Ok(Effect::Star),
            Some(_) => self.assignments(),
            None => self.expected("UPDATE SET or DELETE"),
        }
    }

    fn insert_effect(&mut self) -> Result<Effect> {
        self.expect_words("insert")?;
        if self.consume(Token::Mul) {
            return Ok(Effect::Star);
        }
        let mut columns = self.optional_list(Self::path)?;
        self.expect_words("values")?;
        let values = self.list(Self::expression)?;
        if !columns.is_empty() && columns.len() != values.len() {
            return plan_err!("INSERT names {} columns but has {} values", columns.len(), values.len());
        }
        columns.resize(values.len(), Vec::new());
        Ok(Effect::Set(columns.into_iter().zip(values).collect()))
    }

    fn assignments(&mut self) -> Result<Effect> {
        let assignment = |parser: &mut Self| {
            let column = parser.path()?;
            parser.inner.expect_token(&Token::Eq)?;
            Ok((column, parser.expression()?))
        };
        self.separated(assignment).map(Effect::Set)
    }

    pub(super) fn update(&mut self) -> Result<Statement> {
        let change = self.target("UPDATE")?;
        self.expect_words("set")?;
        let effect = self.assignments()?;
        let condition = self.after("where", Self::expression)?;
        Ok(one_clause(change, condition, effect))
    }

    pub(super) fn delete(&mut self) -> Result<Statement> {
        self.expect_words("from")?;
        let change = self.target("DELETE")?;
        Ok(one_clause(change, self.after("where", Self::expression)?, Effect::Delete))
    }

    pub(super) fn truncate(&mut self) -> Result<Statement> {
        self.consume_words("table");
        Ok(one_clause(self.target("TRUNCATE")?, None, Effect::Delete))
    }

    fn target(&mut self, operation: &'static str) -> Result<Change> {
        let table = self.table_name()?;
        let is_word = matches!(self.inner.peek_token_ref().token, Token::Word(_)) && operation != "TRUNCATE";
        let has_alias = self.consume_words("as")
            || (is_word && !["using", "set", "where"].iter().any(|next| self.peek_words(next)));
        let alias = if has_alias { self.name()? } else { table.short().into() };
        Ok(Change {
            operation,
            table,
            alias: Ident::with_quote('`', alias.to_lowercase()),
            evolves: false,
            with: None,
            source: None,
            matched: Vec::new(),
            not_matched: Vec::new(),
            not_matched_by_source: Vec::new(),
        })
    }
}

fn one_clause(change: Change, condition: Option<Expr>, effect: Effect) -> Statement {
    Statement::Change(Box::new(Change { matched: vec![Clause { condition, effect }], ..change }))
}
