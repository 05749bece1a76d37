//! Parses a statement with `sqlparser`'s tokens and its parsers for queries and expressions.

mod alterations;
mod changes;
mod constraints;
mod definitions;
mod descriptions;
mod exports;
mod functions;
mod grants;
mod indexes;
mod loads;
mod maintenance;
mod variables;

use std::ops::ControlFlow;

use datafusion_common::{Result, not_impl_err, plan_err};
use datafusion_sql::sqlparser::ast::{Expr, visit_expressions};
use datafusion_sql::sqlparser::parser::Parser;
use datafusion_sql::sqlparser::tokenizer::{Location, Token};
use weir_delta::Column;

use crate::grammar::SparkGrammar;
use crate::lexer::{Cursor, tokenize};
use crate::names::{SchemaName, TableName};
use crate::spellings::{DoubleQuotes, Spellings};
use crate::statement::*;
use crate::texts::TextChange;

#[derive(Clone, Debug)]
pub struct Parsed<T = Statement> {
    pub tree: T,
    pub spellings: Spellings,
    /// A name for each, unless they are written `?` or `$1`.
    pub parameters: Vec<Option<String>>,
}

pub fn parse(sql: &str, quotes: DoubleQuotes) -> Result<Parsed> {
    parse_with(sql, quotes, |parser| parser.statement())
}

/// Parses an expression in which double quotes enclose strings, as in Spark.
pub(crate) fn parse_expression(sql: &str) -> Result<Parsed<Expr>> {
    parse_with(sql, DoubleQuotes::Strings, |parser| parser.expression())
}

/// Parses a constraint or a generated column's expression of a table with `columns`.
pub fn parse_stored_expression(sql: &str, columns: &[Column]) -> Result<Parsed<Expr>> {
    parse_with(sql, DoubleQuotes::settled(quotes_names(sql, columns)?), |parser| parser.expression())
}

/// In a stored expression from Spark, double quotes enclose strings. delta-rs uses them for names, always for
/// those that are not plain lower case, and never uses backticks.
fn quotes_names(sql: &str, columns: &[Column]) -> Result<bool> {
    let all = || columns.iter().chain(columns.iter().flat_map(|column| column.kind.all_fields()));
    let needs_quotes =
        |name: &str| !name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    let mut has_needed_quotes = false;
    for token in crate::lexer::scan(sql)? {
        let Token::Word(word) = token.token else { continue };
        match word.quote_style {
            Some('"') if all().any(|it| it.name == word.value.replace("\"\"", "\"")) => {
                has_needed_quotes |= needs_quotes(&word.value)
            }
            Some(_) => return Ok(false),
            None => {}
        }
    }
    // Only the parser can tell a bare name from a keyword, as in `Date > DATE '2024-01-01'`.
    let Ok(parsed) = parse_with(sql, DoubleQuotes::Names, |parser| parser.expression()) else {
        return Ok(false);
    };
    let mut bare = Vec::new();
    let _ = visit_expressions(&parsed.tree, |expr| {
        let names = match expr {
            Expr::Identifier(name) => std::slice::from_ref(name),
            Expr::CompoundIdentifier(names) => names,
            _ => &[],
        };
        let names = names.iter().filter(|name| name.quote_style.is_none());
        bare.extend(names.filter_map(|name| all().find(|column| column.is_named(&name.value))));
        ControlFlow::<()>::Continue(())
    });
    if bare.iter().any(|column| needs_quotes(&column.name)) {
        return Ok(false);
    }
    // Beside a column of text, a lower-case word in quotes is most likely a value for it.
    Ok(has_needed_quotes || !bare.iter().any(|column| column.kind.is_text()))
}

/// Parses the `sql` of a [`CreateFunction`].
pub fn parse_function(sql: &str, quotes: DoubleQuotes) -> Result<Parsed<FunctionDefinition>> {
    parse_with(sql, quotes, |parser| parser.function_definition())
}

/// Parses a list such as `a INT, b.c STRING`, or the same within `STRUCT<..>`.
pub fn parse_column_types(text: &str) -> Result<Vec<(Vec<String>, weir_delta::Type)>> {
    Ok(parse_with(text, DoubleQuotes::Names, |parser| parser.column_types())?.tree)
}

pub fn parse_table_name(text: &str) -> Result<TableName> {
    Ok(parse_with(text, DoubleQuotes::Names, |parser| parser.table_name())?.tree)
}

fn parse_with<T>(
    sql: &str,
    quotes: DoubleQuotes,
    parse_all: impl FnOnce(&mut StatementParser) -> Result<T>,
) -> Result<Parsed<T>> {
    let (tokens, spellings, parameters) = tokenize(sql, quotes)?;
    let inner = Parser::new(&SparkGrammar)
        .with_recursion_limit(4 * crate::lexer::MAX_NESTING)
        .with_tokens_with_locations(tokens);
    let mut parser = StatementParser { sql, inner, spellings, has_spare_angle: false };
    let tree = parse_all(&mut parser)?;
    if !parser.consume(Token::EOF) {
        return parser.expected("the end of the statement");
    }
    Ok(Parsed { tree, spellings: parser.spellings, parameters })
}

struct StatementParser<'a> {
    sql: &'a str,
    inner: Parser<'static>,
    spellings: Spellings,
    /// Whether half of a `>>` is still to be used.
    has_spare_angle: bool,
}

impl StatementParser<'_> {
    fn statement(&mut self) -> Result<Statement> {
        if self.peek_words("with") && self.leads_to_change() {
            return self.change_with();
        }
        if self.starts_query() {
            return Ok(Statement::Query(self.inner.parse_query()?));
        }
        let Token::Word(verb) = self.inner.peek_token().token else { return self.expected("a statement") };
        self.inner.advance_token();
        Ok(match verb.value.as_str() {
            "explain" if !self.peek_words("explain") => {
                let analyze = self.consume_words("analyze");
                self.one_of(&["verbose", "extended", "formatted"]);
                if self.peek_words("explain") {
                    return self.expected("a statement to explain");
                }
                Statement::Explain { analyze, statement: Box::new(self.statement()?) }
            }
            "set"
                if self.inner.peek_nth_token_ref(1).token != Token::Eq
                    && self.one_of(&["variable", "var"]).is_some() =>
            {
                self.set_variables()?
            }
            "set" => self.set()?,
            "declare" => self.declare()?,
            "drop" if self.one_of(&["temporary variable", "temporary var"]).is_some() => {
                self.drop_variable()?
            }
            "drop" if let Some(kind) = self.one_of(&["function", "temporary function", "temp function"]) => {
                self.drop_function(kind != "function")?
            }
            "reset" => Statement::Reset(
                Some(self.rest().to_owned()).filter(|it| !it.is_empty() && !it.eq_ignore_ascii_case("all")),
            ),
            "use" => self.use_schema()?,
            "kill" => {
                self.consume_words("query");
                Statement::Kill(self.value()?)
            }
            "show" => Statement::Show(self.show()?),
            "describe" | "desc"
                if self.inner.peek_nth_token_ref(1).token != Token::EOF && self.consume_words("function") =>
            {
                self.describe_function()?
            }
            "describe" | "desc" => self.describe()?,
            verb @ ("create" | "drop") if self.consume_words("index") => self.index(verb == "create")?,
            verb @ ("create" | "drop") if self.consume_words("bloomfilter index") => {
                self.bloom_filter_index(verb == "create")?
            }
            "create" if self.consume_words("widget") => self.create_widget()?,
            "remove" if self.consume_words("widget") => {
                Statement::Texts(TextChange::Widget { name: self.name()?, default: None })
            }
            "enter" if self.consume_words("notebook") => {
                Statement::Texts(TextChange::Enter(self.optional_list(Self::property)?))
            }
            "leave" if self.consume_words("notebook") => Statement::Texts(TextChange::Leave),
            "create" => self.create()?,
            "drop" => self.drop()?,
            "alter" => self.alter()?,
            "insert" if self.starts_directory() => self.insert_directory()?,
            "insert" => self.insert()?,
            "merge" => self.merge()?,
            "update" => self.update()?,
            "delete" => self.delete()?,
            "truncate" => self.truncate()?,
            "optimize" => self.optimize()?,
            "vacuum" => self.vacuum()?,
            "reorg" => self.reorg()?,
            "restore" => self.restore()?,
            "convert" => self.convert()?,
            "copy" if self.consume_words("into") => self.copy_into()?,
            "copy" => self.copy_to()?,
            "comment" => self.comment()?,
            verb @ ("grant" | "revoke") => self.grant(verb == "revoke")?,
            "refresh" | "analyze" | "cache" | "uncache" => self.no_op()?,
            "begin" | "start" | "commit" | "rollback" => {
                return not_impl_err!("transactions of several statements; each statement commits by itself");
            }
            other @ ("execute" | "call" | "load" | "msck" | "repair" | "add" | "list") => {
                return not_impl_err!("Spark's statement {}", other.to_uppercase());
            }
            other => return plan_err!("syntax error: Weir has no statement {}", other.to_uppercase()),
        })
    }

    fn set(&mut self) -> Result<Statement> {
        if self.peek_words("catalog")
            && self.inner.peek_nth_token_ref(2).token == Token::EOF
            && self.inner.peek_nth_token_ref(1).token != Token::EOF
        {
            return self.use_schema();
        }
        if self.consume_words("time zone local") {
            return Ok(Statement::Reset(Some("spark.sql.session.timeZone".into())));
        }
        if self.consume_words("time zone") {
            return Ok(Statement::Set {
                name: Some("spark.sql.session.timeZone".into()),
                value: Some(self.value()?),
            });
        }
        if self.peek_words("weir")
            && matches!(&self.inner.peek_nth_token_ref(2).token, Token::Word(it) if it.value == "var")
        {
            let name = self.path()?.split_off(2).join(".");
            self.inner.expect_token(&Token::Eq)?;
            return Ok(Statement::Texts(TextChange::Set { name, text: self.value()? }));
        }
        if self.consume_words("hivevar") {
            let Some((name, text)) = self.rest().strip_prefix(':').and_then(|it| it.split_once('=')) else {
                return plan_err!("syntax error: expected SET hivevar:name = value");
            };
            return Ok(Statement::Texts(TextChange::Set {
                name: name.trim().into(),
                text: text.trim().into(),
            }));
        }
        let unquoted = |text: &str| {
            let inner = |quote| text.trim().strip_prefix(quote)?.strip_suffix(quote);
            ['\'', '"', '`'].into_iter().find_map(inner).unwrap_or(text.trim()).to_owned()
        };
        Ok(match self.rest() {
            "" | "-v" => Statement::Set { name: None, value: None },
            text => match text.split_once('=') {
                Some((name, value)) => {
                    Statement::Set { name: Some(unquoted(name)), value: Some(unquoted(value)) }
                }
                None => Statement::Set { name: Some(unquoted(text)), value: None },
            },
        })
    }

    /// A notebook's parameter, with the value that it has unless one is given.
    fn create_widget(&mut self) -> Result<Statement> {
        let kinds = ["text", "dropdown", "combobox", "multiselect"];
        self.one_of(&kinds).map_or_else(|| self.expected("TEXT, DROPDOWN, COMBOBOX or MULTISELECT"), Ok)?;
        let name = self.name()?;
        self.expect_words("default")?;
        let text = self.value()?;
        self.after("choices", |parser| Ok(parser.inner.parse_query()?))?;
        Ok(Statement::Texts(TextChange::Widget { name, default: Some(text) }))
    }

    fn use_schema(&mut self) -> Result<Statement> {
        if self.inner.peek_nth_token_ref(1).token != Token::EOF {
            if self.consume_words("catalog") {
                return Ok(Statement::UseCatalog(self.value()?));
            }
            self.one_of(&["schema", "database"]);
        }
        Ok(Statement::Use(self.schema_name()?))
    }

    /// Whether `phrase` comes next.
    fn peek_words(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(at, wanted)| {
            matches!(&self.inner.peek_nth_token_ref(at).token, Token::Word(it) if it.quote_style.is_none() && it.value == wanted)
        })
    }

    fn peek_string(&self) -> bool {
        matches!(self.inner.peek_token_ref().token, Token::SingleQuotedString(_))
    }

    fn starts_query(&self) -> bool {
        let mut tokens = (0..).map(|at| &self.inner.peek_nth_token_ref(at).token);
        let first = tokens.find(|token| **token != Token::LParen);
        matches!(first, Some(Token::Word(it)) if it.quote_style.is_none() && ["select", "with", "values", "from"].contains(&&*it.value))
    }

    /// Takes `phrase` if it comes next.
    fn consume_words(&mut self, phrase: &str) -> bool {
        let is_next = self.peek_words(phrase);
        if is_next {
            for _ in phrase.split(' ') {
                self.inner.advance_token();
            }
        }
        is_next
    }

    fn one_of(&mut self, phrases: &[&'static str]) -> Option<&'static str> {
        phrases.iter().copied().find(|phrase| self.consume_words(phrase))
    }

    fn expect_words(&mut self, phrase: &str) -> Result<()> {
        if self.consume_words(phrase) { Ok(()) } else { self.expected(&phrase.to_uppercase()) }
    }

    fn consume(&mut self, token: Token) -> bool {
        self.inner.consume_token(&token)
    }

    fn expected<T>(&self, what: &str) -> Result<T> {
        let found = self.inner.peek_token_ref();
        match found.token {
            Token::EOF => plan_err!("syntax error: expected {what}, but the statement ends"),
            _ => plan_err!("syntax error: expected {what}, found {found}{}", found.span.start),
        }
    }

    /// Reads `item` if `phrase` comes next.
    fn after<T>(&mut self, phrase: &str, item: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.consume_words(phrase).then(|| item(self)).transpose()
    }

    fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while !self.has_spare_angle && self.consume(Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn bracketed<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.inner.expect_token(&Token::LParen)?;
        let inside = inside(self)?;
        self.inner.expect_token(&Token::RParen)?;
        Ok(inside)
    }

    fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.bracketed(|parser| parser.separated(item))
    }

    fn optional_list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.inner.peek_token_ref().token == Token::LParen && !self.starts_query() {
            self.list(item)
        } else {
            Ok(Vec::new())
        }
    }

    fn expression(&mut self) -> Result<Expr> {
        Ok(self.inner.parse_expr()?)
    }

    /// The text of whatever `item` reads.
    fn text_of<T>(&mut self, item: impl FnOnce(&mut Self) -> Result<T>) -> Result<String> {
        let start = self.inner.peek_token_ref().span.start;
        item(self)?;
        let (mut cursor, end) = (Cursor::new(self.sql), self.next_place());
        Ok(self.sql[cursor.offset_of(start)..cursor.offset_of(end)].trim().into())
    }

    /// Takes the rest of the statement as it was typed.
    fn rest(&mut self) -> &str {
        let start = Cursor::new(self.sql).offset_of(self.next_place());
        while self.inner.next_token().token != Token::EOF {}
        self.sql[start..].trim()
    }

    fn next_place(&self) -> Location {
        let next = self.inner.peek_token_ref();
        if next.token == Token::EOF { Location::new(u64::MAX, 0) } else { next.span.start }
    }

    fn name(&mut self) -> Result<String> {
        let name = self.inner.parse_identifier()?;
        Ok(self.spellings.of(&name))
    }

    fn path(&mut self) -> Result<Vec<String>> {
        let mut path = vec![self.name()?];
        while self.consume(Token::Period) {
            path.push(self.name()?);
        }
        Ok(path)
    }

    fn key(&mut self) -> Result<String> {
        Ok(self.path()?.join("."))
    }

    /// A string, a number or a word, as text.
    fn value(&mut self) -> Result<String> {
        let sign = if self.consume(Token::Minus) { "-" } else { "" };
        match self.inner.peek_token().token {
            Token::Number(digits, _) => {
                self.inner.advance_token();
                Ok(format!("{sign}{digits}"))
            }
            Token::Word(_) | Token::SingleQuotedString(_) if sign.is_empty() => self.name(),
            _ => self.expected("a value"),
        }
    }

    fn table_name(&mut self) -> Result<TableName> {
        if self.peek_string() {
            return Ok(TableName::Path(self.value()?));
        }
        TableName::of(&self.inner.parse_object_name(false)?, &self.spellings)
    }

    fn schema_name(&mut self) -> Result<SchemaName> {
        match self.table_name()? {
            TableName::Named { catalog: None, schema, name } => Ok(SchemaName { catalog: schema, name }),
            other => plan_err!("{other} is not the name of a schema"),
        }
    }
}
