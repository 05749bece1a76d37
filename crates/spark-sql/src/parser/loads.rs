//! `COPY INTO`, and views over files.

use datafusion_common::{Result, not_impl_err, plan_err};
use datafusion_sql::sqlparser::tokenizer::Token;
use itertools::Itertools;
use weir_delta::Type;

use super::StatementParser;
use crate::names::{quoted, string_literal};
use crate::statement::{CopyInto, Statement, ViewColumn};

impl StatementParser<'_> {
    pub(super) fn copy_into(&mut self) -> Result<Statement> {
        let (table, by_position, columns) =
            (self.table_name()?, self.consume_words("by position"), self.optional_list(Self::name)?);
        self.expect_words("from")?;
        let (items, folder) = match self.peek_string() {
            true => (Vec::new(), self.source()?),
            false => self.bracketed(|parser| {
                parser.expect_words("select")?;
                let items = parser.inner.parse_projection()?;
                parser.expect_words("from")?;
                Ok((items, parser.source()?))
            })?,
        };
        let (sources, format, format_options) = (vec![folder.clone()], String::new(), Vec::new());
        let mut copy = CopyInto {
            table,
            columns,
            by_position,
            items,
            folder: folder.clone(),
            sources,
            format,
            format_options,
            force: false,
            evolves: false,
            validates: None,
        };
        let within = |name: String| format!("{}/{name}", folder.trim_end_matches('/'));
        while let Some(clause) =
            self.one_of(&["fileformat", "validate", "files", "pattern", "format_options", "copy_options"])
        {
            self.consume(Token::Eq);
            match clause {
                "fileformat" => copy.format = self.name()?.to_lowercase(),
                "validate" if matches!(self.inner.peek_token_ref().token, Token::Number(..)) => {
                    copy.validates = Some(self.inner.parse_literal_uint()?);
                    self.expect_words("rows")?;
                }
                "validate" => {
                    self.consume_words("all");
                    copy.validates = Some(u64::MAX);
                }
                "files" => copy.sources = self.list(Self::value)?.into_iter().map(within).collect(),
                "pattern" => copy.sources = vec![within(self.value()?)],
                "format_options" => copy.format_options = self.list(Self::property)?,
                _ => {
                    for (key, value) in self.list(Self::property)? {
                        match (key.to_lowercase().as_str(), value.to_lowercase().parse()) {
                            ("force", Ok(flag)) => copy.force = flag,
                            ("mergeschema", Ok(flag)) => copy.evolves = flag,
                            _ => {
                                return plan_err!(
                                    "COPY_OPTIONS takes force and mergeSchema, each true or false, not {key} = {value}"
                                );
                            }
                        }
                    }
                }
            }
        }
        if copy.format.is_empty() {
            self.expected("FILEFORMAT")
        } else {
            Ok(Statement::CopyInto(Box::new(copy)))
        }
    }

    fn source(&mut self) -> Result<String> {
        let path = self.value()?;
        if self.peek_words("with") {
            return not_impl_err!("credentials or keys within a statement; give them in the environment");
        }
        Ok(path)
    }

    pub(super) fn column_types(&mut self) -> Result<Vec<(Vec<String>, Type)>> {
        if self.peek_words("struct") && self.inner.peek_nth_token_ref(1).token == Token::Lt {
            return Ok(self
                .column_type(0)?
                .fields()
                .iter()
                .map(|it| (vec![it.name.clone()], it.kind.clone()))
                .collect());
        }
        self.separated(|parser| {
            let mut path = Vec::new();
            while parser.inner.peek_nth_token_ref(1).token == Token::Period {
                path.push(parser.name()?);
                parser.inner.advance_token();
            }
            let column = parser.column(0)?;
            Ok(([path, vec![column.name]].concat(), column.kind.without_lengths()))
        })
    }

    /// The columns of a view with their comments, or their text if they have types.
    pub(super) fn view_columns(&mut self) -> Result<(Vec<ViewColumn>, Option<String>)> {
        let is_word =
            |at| matches!(&self.inner.peek_nth_token_ref(at).token, Token::Word(it) if it.value != "comment");
        if self.inner.peek_token_ref().token == Token::LParen && is_word(2) {
            return Ok((Vec::new(), Some(self.bracketed(|parser| parser.text_of(Self::column_types))?)));
        }
        let name = |parser: &mut Self| Ok((parser.name()?, parser.after("comment", Self::value)?));
        Ok((self.optional_list(name)?, None))
    }

    /// The query that `USING format OPTIONS (..)` stands for.
    pub(super) fn file_query(&mut self, schema: Option<String>) -> Result<String> {
        let format = self.name()?.to_lowercase();
        self.expect_words("options")?;
        let mut options = self.list(Self::property)?;
        let Some((_, path)) = options.extract_if(.., |(key, _)| key.eq_ignore_ascii_case("path")).last()
        else {
            return plan_err!("OPTIONS needs a path");
        };
        options.extend(schema.map(|text| ("schema".into(), text)));
        let options = crate::file_options::with_spark_defaults(&format, &options);
        let options = options
            .iter()
            .map(|(key, value)| format!(", {} => {}", quoted(key), string_literal(value)))
            .join("");
        Ok(format!("SELECT * FROM {}({}{options})", quoted(&format!("read_{format}")), string_literal(&path)))
    }
}
