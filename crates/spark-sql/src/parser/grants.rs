//! `GRANT`, `REVOKE` and `SHOW GRANTS`.

use datafusion_common::Result;
use datafusion_sql::sqlparser::tokenizer::Token;

use super::StatementParser;
use crate::statement::{GrantChange, Granted, Securable, Show, Statement};

impl StatementParser<'_> {
    pub(super) fn grant(&mut self, is_revoke: bool) -> Result<Statement> {
        let privileges =
            self.separated(|parser| match parser.one_of(&["select", "modify", "all privileges", "all"]) {
                Some("select") => Ok(Granted::Select),
                Some("modify") => Ok(Granted::Modify),
                Some(_) => Ok(Granted::All),
                None => parser.expected("SELECT, MODIFY or ALL PRIVILEGES"),
            })?;
        let on = self.securable()?;
        self.expect_words(if is_revoke { "from" } else { "to" })?;
        Ok(Statement::Grant(GrantChange { is_revoke, privileges, on, user: self.name()? }))
    }

    pub(super) fn show_grants(&mut self) -> Result<Show> {
        let user = (!self.peek_words("on")).then(|| self.name()).transpose()?;
        Ok(Show::Grants { user, on: self.securable()? })
    }

    fn securable(&mut self) -> Result<Securable> {
        self.expect_words("on")?;
        let is_name = match &self.inner.peek_nth_token_ref(1).token {
            Token::Word(next) => next.quote_style.is_none() && ["to", "from"].contains(&&*next.value),
            _ => true,
        };
        let kinds = ["catalog", "schema", "database", "table", "view"];
        Ok(match if is_name { None } else { self.one_of(&kinds) } {
            Some("catalog") => Securable::Catalog(self.name()?),
            Some("schema" | "database") => Securable::Schema(self.schema_name()?),
            _ => Securable::Table(self.table_name()?),
        })
    }
}
