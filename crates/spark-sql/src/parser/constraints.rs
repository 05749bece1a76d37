//! Constraints, keys, and the expressions that a table's definition stores as text.

use datafusion_common::{Result, not_impl_err, plan_err};
use datafusion_sql::sqlparser::tokenizer::Token;

use super::StatementParser;
use crate::lexer::split_script;
use crate::statement::KeyDefinition;

/// All of them say, or leave true, that a key is not enforced.
const KEY_OPTIONS: [&str; 9] = [
    "not enforced",
    "deferrable",
    "initially deferred",
    "norely",
    "rely",
    "enable novalidate",
    "match full",
    "on update no action",
    "on delete no action",
];

pub(super) enum Constraint {
    Check { name: String, sql: String },
    Key(KeyDefinition),
}

impl StatementParser<'_> {
    /// One of the table, or of its `column`, if that comes next.
    pub(super) fn constraint(&mut self, column: Option<&str>) -> Result<Option<Constraint>> {
        let name = self.after("constraint", Self::name)?.map(|name| name.to_lowercase());
        let columns =
            |parser: &mut Self| column.map_or_else(|| parser.list(Self::name), |it| Ok(vec![it.into()]));
        let is_unique = self.peek_words("unique")
            && (column.is_some() || self.inner.peek_nth_token_ref(1).token == Token::LParen);
        let key = if self.consume_words("primary key") {
            KeyDefinition { name, columns: columns(self)?, parent: None }
        } else if self.consume_words("foreign key") || (column.is_some() && self.peek_words("references")) {
            let columns = columns(self)?;
            self.expect_words("references")?;
            KeyDefinition {
                name,
                columns,
                parent: Some((self.table_name()?, self.optional_list(Self::name)?)),
            }
        } else if is_unique {
            return not_impl_err!("UNIQUE, which nothing would enforce");
        } else if let Some(name) = name {
            self.one_of(&["check"]).map_or_else(|| self.expected("CHECK, PRIMARY KEY or FOREIGN KEY"), Ok)?;
            return Ok(Some(Constraint::Check { name, sql: self.stored_expression()? }));
        } else {
            return Ok(None);
        };
        while self.one_of(&KEY_OPTIONS).is_some() {}
        if let Some(words) = self.one_of(&["enforced", "on update", "on delete"]) {
            return not_impl_err!("{} for a key, which is never enforced", words.to_uppercase());
        }
        Ok(Some(Constraint::Key(key)))
    }

    /// An expression in brackets.
    pub(super) fn stored_expression(&mut self) -> Result<String> {
        self.bracketed(|parser| parser.stored_text(|parser| parser.expression().map(drop)))
    }

    /// The expression after `DEFAULT`.
    pub(super) fn default_value(&mut self) -> Result<String> {
        let text = self.text_of(|parser| {
            parser.expression()?;
            // `sqlparser` reads a column's `NOT NULL` as the end of the expression before it.
            let is = |back: usize, word: &str| {
                let token = &parser.inner.token_at(parser.inner.index().saturating_sub(back)).token;
                matches!(token, Token::Word(it) if it.quote_style.is_none() && it.value == word)
            };
            if is(1, "null") && is(2, "not") && !is(3, "is") {
                parser.inner.prev_token();
                parser.inner.prev_token();
            }
            Ok(())
        })?;
        // Without a comment at its end.
        match split_script(&text)?[..] {
            [(_, value)] => Ok(value.into()),
            _ => self.expected("a value after DEFAULT"),
        }
    }

    /// What `read` reads, as text that Spark reads too: it quotes names only with backticks.
    fn stored_text(&mut self, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<String> {
        let start = self.inner.index();
        let text = self.text_of(read)?;
        let is_quoted =
            |at| matches!(&self.inner.token_at(at).token, Token::Word(it) if it.quote_style == Some('"'));
        if (start..self.inner.index()).any(is_quoted) {
            return plan_err!("quote names with backticks in {text}, since other engines read it too");
        }
        Ok(text)
    }
}
