//! The statements that create and drop indexes.

use datafusion_common::{Result, plan_err};
use datafusion_sql::sqlparser::tokenizer::Token;

use super::StatementParser;
use crate::TableName;
use crate::statement::{IndexChange, Statement};

/// They size a Bloom filter, and mean nothing to an exact index.
const BLOOM_FILTER_OPTIONS: [&str; 3] = ["fpp", "numItems", "maxExpectedFpp"];

impl StatementParser<'_> {
    pub(super) fn index(&mut self, creates: bool) -> Result<Statement> {
        let is_lenient = self.consume_words(if creates { "if not exists" } else { "if exists" });
        let name = self.name()?;
        self.expect_words("on")?;
        let table = self.indexed_table()?;
        if !creates {
            return Ok(Statement::Index { table, change: IndexChange::Drop { name, if_exists: is_lenient } });
        }
        let Ok([column]) = <[_; 1]>::try_from(self.list(Self::path)?) else {
            return plan_err!(
                "the index {name} can be on only one column; make one for each, and a scan uses all"
            );
        };
        Ok(Statement::Index {
            table,
            change: IndexChange::Create { name, column, if_not_exists: is_lenient },
        })
    }

    pub(super) fn bloom_filter_index(&mut self, creates: bool) -> Result<Statement> {
        self.expect_words("on")?;
        let table = self.indexed_table()?;
        let column =
            |parser: &mut Self| parser.path().and_then(|path| parser.bloom_filter_options().and(Ok(path)));
        let columns = self.after("for columns", |parser| parser.list(column))?;
        self.bloom_filter_options()?;
        let change = match columns {
            Some(columns) if creates => IndexChange::CreateOn(columns),
            None if creates => return self.expected("FOR COLUMNS"),
            columns => IndexChange::DropOn(columns.unwrap_or_default()),
        };
        Ok(Statement::Index { table, change })
    }

    pub(super) fn indexed_table(&mut self) -> Result<TableName> {
        if !matches!(self.inner.peek_nth_token_ref(1).token, Token::EOF | Token::Period | Token::LParen) {
            self.consume_words("table");
        }
        self.table_name()
    }

    fn bloom_filter_options(&mut self) -> Result<()> {
        let option = |parser: &mut Self| {
            let name = parser.key()?;
            if !BLOOM_FILTER_OPTIONS.iter().any(|it| it.eq_ignore_ascii_case(&name)) {
                return plan_err!(
                    "an index has no option {name}; it takes {}",
                    BLOOM_FILTER_OPTIONS.join(", ")
                );
            }
            parser.consume(Token::Eq);
            parser.value()
        };
        self.after("options", |parser| parser.list(option)).map(drop)
    }
}
