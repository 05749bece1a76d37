//! `COPY .. TO` and `INSERT OVERWRITE DIRECTORY`.

use datafusion_common::{Result, not_impl_err, plan_err};
use datafusion_sql::sqlparser::ast::{SetExpr, TableFactor};
use datafusion_sql::sqlparser::tokenizer::Token;

use super::StatementParser;
use crate::file_options::with_spark_output_defaults;
use crate::statement::{Export, Statement};
use crate::syntax::{query_of, select_all, table};

impl StatementParser<'_> {
    pub(super) fn copy_to(&mut self) -> Result<Statement> {
        let query = if self.inner.peek_token_ref().token == Token::LParen {
            self.bracketed(|parser| Ok(parser.inner.parse_query()?))?
        } else {
            let mut rows = table("");
            if let TableFactor::Table { name, .. } = &mut rows {
                *name = self.inner.parse_object_name(false)?;
            }
            Box::new(query_of(SetExpr::Select(select_all(rows))))
        };
        self.expect_words("to")?;
        let path = self.path_text()?;
        let mut export =
            Export { query, path, options: Vec::new(), partition_by: Vec::new(), is_directory: false };
        self.consume_words("with");
        self.optional_list(|parser| {
            let name = parser.name()?;
            parser.consume(Token::Eq);
            match parser.inner.peek_token_ref().token {
                Token::LParen if name.eq_ignore_ascii_case("partition_by") => {
                    export.partition_by = parser.list(Self::name)?
                }
                _ if name.eq_ignore_ascii_case("partition_by") => export.partition_by = vec![parser.name()?],
                Token::Comma | Token::RParen => export.options.push((name, "true".into())),
                _ => export.options.push((name, parser.value()?)),
            }
            Ok(())
        })?;
        Ok(Statement::Export(export.into()))
    }

    /// A table may be named `directory` too.
    pub(super) fn starts_directory(&self) -> bool {
        self.peek_words("overwrite local directory")
            || self.peek_words("overwrite directory using")
            || (self.peek_words("overwrite directory")
                && matches!(self.inner.peek_nth_token_ref(2).token, Token::SingleQuotedString(_)))
    }

    pub(super) fn insert_directory(&mut self) -> Result<Statement> {
        if !self.consume_words("overwrite directory") {
            return not_impl_err!("a LOCAL directory; the workers write to the path as they see it");
        }
        let path = self.peek_string().then(|| self.value()).transpose()?;
        self.expect_words("using")?;
        let format = self.name()?.to_lowercase();
        let mut options = self.after("options", |parser| parser.list(Self::property))?.unwrap_or_default();
        let given = options.extract_if(.., |(key, _)| key.eq_ignore_ascii_case("path")).map(|it| it.1);
        let Ok([path]) = <[_; 1]>::try_from(given.chain(path).collect::<Vec<_>>()) else {
            return plan_err!("the directory needs one path, after DIRECTORY or among the OPTIONS");
        };
        let mut options = with_spark_output_defaults(&format, options);
        options.push(("format".into(), format));
        let query = self.inner.parse_query()?;
        Ok(Statement::Export(
            Export { query, path, options, partition_by: Vec::new(), is_directory: true }.into(),
        ))
    }

    fn path_text(&mut self) -> Result<String> {
        if self.peek_string() { self.value() } else { self.expected("a path in quotes") }
    }
}
