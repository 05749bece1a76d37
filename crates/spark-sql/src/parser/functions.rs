//! The statements about functions, and the definition of one in SQL.

use datafusion_common::{Result, not_impl_err, plan_err};
use datafusion_sql::sqlparser::ast::{DataType, Expr, Ident, Value};
use datafusion_sql::sqlparser::tokenizer::Token;
use itertools::Itertools;

use super::StatementParser;
use crate::names::TableName;
use crate::statement::*;

impl StatementParser<'_> {
    pub(super) fn create_function(&mut self, if_exists: IfExists, is_temporary: bool) -> Result<Statement> {
        let name = self.table_name()?;
        if self.peek_words("as") {
            return not_impl_err!("functions in Java; write one in SQL, with RETURN");
        }
        let sql = self.text_of(Self::function_definition)?;
        Ok(Statement::CreateFunction(CreateFunction { name, if_exists, is_temporary, sql }))
    }

    /// All that follows the function's name.
    pub(super) fn function_definition(&mut self) -> Result<FunctionDefinition> {
        let parameters = self.bracketed(|parser| match parser.inner.peek_token_ref().token {
            Token::RParen => Ok(Vec::new()),
            _ => parser.separated(|parser| {
                let (name, kind) = parser.typed_name()?;
                let default = parser.after("default", Self::expression)?;
                parser.after("comment", Self::value)?;
                Ok(FunctionParameter { name, kind, default })
            }),
        })?;
        if let Some(twice) = parameters.iter().map(|it| &it.name.value).duplicates().next() {
            return plan_err!("two parameters are named {twice}");
        }
        if parameters.iter().skip_while(|it| it.default.is_none()).any(|it| it.default.is_none()) {
            return plan_err!("the parameters with a DEFAULT must come last");
        }
        let columns = self.after("returns table", |parser| {
            parser.optional_list(|parser| {
                parser.typed_name().and_then(|it| parser.after("comment", Self::value).map(|_| it))
            })
        })?;
        let kind = self.after("returns", |parser| Ok(parser.inner.parse_data_type()?))?;
        let mut comment = None;
        let traits = ["language sql", "deterministic", "not deterministic", "contains sql", "reads sql data"];
        while let Some(next) = self.one_of(&traits).or_else(|| self.one_of(&["comment", "language"])) {
            match next {
                "comment" => comment = Some(self.value()?),
                "language" => return not_impl_err!("functions in {}", self.name()?),
                _ => {}
            }
        }
        self.expect_words("return")?;
        let body = match columns {
            Some(columns) => FunctionBody::Table { columns, query: self.inner.parse_query()? },
            None if self.starts_query() && self.inner.peek_token_ref().token != Token::LParen => {
                FunctionBody::Value { kind, value: Box::new(Expr::Subquery(self.inner.parse_query()?)) }
            }
            None => FunctionBody::Value { kind, value: Box::new(self.expression()?) },
        };
        Ok(FunctionDefinition { parameters, body, comment })
    }

    fn typed_name(&mut self) -> Result<(Ident, DataType)> {
        Ok((self.inner.parse_identifier()?, self.inner.parse_data_type()?))
    }

    pub(super) fn drop_function(&mut self, is_temporary: bool) -> Result<Statement> {
        let if_exists = self.consume_words("if exists");
        Ok(Statement::DropFunction { name: self.table_name()?, is_temporary, if_exists })
    }

    /// `origin` is the word before `FUNCTIONS`.
    pub(super) fn show_functions(&mut self, origin: &str) -> Result<Show> {
        let schema = self.one_of(&["in", "from"]).map(|_| self.schema_name()).transpose()?;
        let pattern = match self.pattern()? {
            None if self.inner.peek_token_ref().token != Token::EOF => {
                Some(self.table_name()?.short().into())
            }
            pattern => pattern,
        };
        Ok(Show::Functions { schema, pattern, has_built_in: origin != "user", has_users: origin != "system" })
    }

    pub(super) fn describe_function(&mut self) -> Result<Statement> {
        let is_extended =
            self.inner.peek_nth_token_ref(1).token != Token::EOF && self.consume_words("extended");
        let name = match self.peek_string() {
            true => TableName::bare(&self.value()?),
            false => self.table_name()?,
        };
        Ok(Statement::Show(Show::Function { name, is_extended }))
    }
}

impl FunctionParameter {
    /// Its default, or else a null, in its type.
    pub(crate) fn typed_default(&self) -> Expr {
        crate::syntax::cast(self.default.clone().unwrap_or(Expr::value(Value::Null)), self.kind.clone())
    }
}
