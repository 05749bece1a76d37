//! Turns text into tokens that DataFusion's parser reads with Spark's meaning.

mod keywords;
mod literals;
mod parameters;
mod quotes;
mod travel;
mod values;

use std::any::TypeId;

use datafusion_common::{Result, plan_datafusion_err, plan_err};
use datafusion_sql::sqlparser::dialect::{Dialect, GenericDialect};
use datafusion_sql::sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS};
use datafusion_sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer, Whitespace};

use self::keywords::normalize_keywords;
use self::literals::normalize_literals;
pub(crate) use self::literals::unescaped;
use self::parameters::number_parameters;
pub(crate) use self::parameters::parameter_name;
use self::quotes::read_double_quotes;
use self::travel::time_travel_as_arguments;
pub(crate) use self::travel::{TIMESTAMP, VERSION, travel_suffix};
use self::values::normalize_values;
use crate::spellings::{DoubleQuotes, Spellings};
use crate::syntax::keyword;

pub(crate) const MAX_SQL_BYTES: usize = 16 << 20;
/// Operators, joins and set operations that may lie on top of one another. Planning recurses that deep.
const MAX_DEPTH: usize = 2500;
/// Brackets, subqueries and `CASE`s within one another.
pub(crate) const MAX_NESTING: usize = 250;

/// The table function that `(DESCRIBE ..)` turns into.
pub const DESCRIBE: &str = "__weir_describe";

/// Spark's lexical rules.
#[derive(Debug)]
struct SparkDialect;

impl Dialect for SparkDialect {
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    /// Double quotes are scanned as a string, for its escapes.
    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`'
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        true
    }

    fn supports_pipe_operator(&self) -> bool {
        true
    }

    fn supports_nested_comments(&self) -> bool {
        true
    }
}

pub(crate) fn scan(sql: &str) -> Result<Vec<TokenWithSpan>> {
    if sql.len() > MAX_SQL_BYTES {
        return plan_err!("the SQL text is longer than the limit of {MAX_SQL_BYTES} bytes");
    }
    let tokens = Tokenizer::new(&SparkDialect, sql).with_unescape(false).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| plan_datafusion_err!("syntax error: {error}"))?;
    tokens.retain(|it| !matches!(it.token, Token::Whitespace(_)));
    for TokenWithSpan { token, .. } in &mut tokens {
        if let Token::DoubleQuotedString(text) = token {
            *token = Token::make_word(text, Some('"'));
        }
    }
    Ok(tokens)
}

/// Finds places in a text. They must be asked for in order.
pub(crate) struct Cursor<'a> {
    chars: std::str::CharIndices<'a>,
    at: Location,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { chars: text.char_indices(), at: Location::new(1, 1) }
    }

    pub(crate) fn offset_of(&mut self, place: Location) -> usize {
        while self.at < place
            && let Some((_, c)) = self.chars.next()
        {
            self.at = if c == '\n' {
                Location::new(self.at.line + 1, 1)
            } else {
                Location::new(self.at.line, self.at.column + 1)
            };
        }
        self.chars.offset()
    }
}

/// The statements of a script, each with the line that it starts on.
pub(crate) fn split_script(script: &str) -> Result<Vec<(u64, &str)>> {
    let script = script.trim_start_matches('\u{feff}');
    let mut cursor = Cursor::new(script);
    let tokens = scan(script)?;
    let statements = tokens.split(|it| it.token == Token::SemiColon).filter_map(|tokens| {
        let (start, end) = (tokens.first()?.span.start, tokens.last()?.span.end);
        Some((start.line, &script[cursor.offset_of(start)..cursor.offset_of(end)]))
    });
    Ok(statements.collect())
}

/// Whether `text` has a `--` comment for which `is_wanted` holds, on a line of its own.
pub(crate) fn has_comment(text: &str, is_wanted: impl Fn(&str) -> bool) -> bool {
    let (mut tokens, mut tokenizer) = (Vec::new(), Tokenizer::new(&SparkDialect, text).with_unescape(false));
    // What comes before an unclosed quote still counts.
    drop(tokenizer.tokenize_with_location_into_buf(&mut tokens));
    tokens.iter().any(|it| {
        it.span.start.column == 1
            && matches!(&it.token, Token::Whitespace(Whitespace::SingleLineComment { comment, .. }) if is_wanted(comment.trim()))
    })
}

/// The same for statements that differ only in spaces, comments and the letter case of bare words.
pub fn normalized(sql: &str) -> String {
    let spelled = |it: TokenWithSpan| match it.token {
        Token::Word(word) if word.quote_style.is_none() => word.value.to_lowercase(),
        other => other.to_string(),
    };
    scan(sql).map_or_else(|_| sql.into(), |tokens| itertools::join(tokens.into_iter().map(spelled), " "))
}

/// A `SET` up to the end of the name that it sets, or `None` for any other statement. It need not be well formed.
pub fn without_set_value(sql: &str) -> Option<&str> {
    let start = &sql[..sql.find(['=', '\'', '"']).unwrap_or(sql.len())];
    let is_set = |text| {
        let first = scan(text).ok()?.into_iter().next()?.token;
        Some(matches!(first, Token::Word(it) if it.value.eq_ignore_ascii_case("set")))
    };
    // A comment before it may hold those characters too.
    let has_word = sql.as_bytes().windows(3).any(|it| it.eq_ignore_ascii_case(b"set"));
    (has_word && is_set(start).or_else(|| is_set(sql))?).then_some(())?;
    let name_end = start
        .match_indices(char::is_whitespace)
        .map(|it| it.0)
        .find(|&at| start[..at].split_whitespace().count() > 1);
    Some(&start[..name_end.unwrap_or(start.len())])
}

/// Whether `text` ends with a semicolon that is in no string or comment.
pub fn is_complete(text: &str) -> bool {
    scan(text).is_ok_and(|tokens| tokens.last().is_none_or(|last| last.token == Token::SemiColon))
}

/// The tokens of one statement, with its spellings and the names of its parameters.
pub(crate) fn tokenize(
    sql: &str,
    quotes: DoubleQuotes,
) -> Result<(Vec<TokenWithSpan>, Spellings, Vec<Option<String>>)> {
    let mut spellings = Spellings::default();
    let (tokens, parameters) = number_parameters(read_double_quotes(scan(sql)?, quotes, &mut spellings))?;
    let mut tokens = normalize_keywords(normalize_literals(sql, tokens));
    check_depth(&tokens)?;
    for at in 0..tokens.len() {
        let is_operator =
            at > 0 && ends_operand(&tokens[at - 1].token) && tokens.get(at + 1).is_some_and(starts_operand);
        let follows_like = at > 0 && matches!(keyword(&tokens[at - 1].token), Keyword::LIKE | Keyword::ILIKE);
        let TokenWithSpan { token, span } = &mut tokens[at];
        match token {
            Token::Word(word) if word.keyword == Keyword::DIV && is_operator => *token = Token::DuckIntDiv,
            Token::Word(word) if word.keyword == Keyword::SOME && follows_like => {
                *token = Token::make_word("any", None)
            }
            Token::Word(word) => {
                if let Some(quote) = word.quote_style.map(String::from) {
                    word.value = word.value.replace(&quote.repeat(2), &quote);
                }
                let lower = word.value.to_lowercase();
                spellings.insert(span.start, std::mem::replace(&mut word.value, lower));
            }
            _ => {}
        }
    }
    Ok((normalize_values(time_travel_as_arguments(tokens)?), spellings, parameters))
}

fn ends_operand(token: &Token) -> bool {
    match token {
        Token::Word(word) => {
            use Keyword::*;
            !RESERVED_FOR_COLUMN_ALIAS.contains(&word.keyword)
                && ![AS, BY, AND, OR, NOT, ON, WHEN, THEN, ELSE, DISTINCT, SET].contains(&word.keyword)
        }
        other => matches!(
            other,
            Token::Number(..) | Token::SingleQuotedString(_) | Token::RParen | Token::RBracket
        ),
    }
}

fn starts_operand(next: &TokenWithSpan) -> bool {
    next.token != Token::RParen && ends_operand(&next.token)
        || matches!(next.token, Token::LParen | Token::Minus)
}

/// The parser builds chains such as `a OR b OR ..` without recursion, so its own limit misses them, and
/// planning would overflow the stack.
fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    use Keyword::*;
    // For each open bracket: the links that outlast a comma, and the others.
    let (mut open, mut level, mut depth) = (Vec::new(), (0, 0), 0);
    for it in tokens {
        let (lasting, passing) = match &it.token {
            token if *token == Token::LParen || keyword(token) == CASE => {
                open.push(std::mem::take(&mut level));
                if open.len() > MAX_NESTING {
                    return plan_err!("the statement nests more than {MAX_NESTING} levels deep");
                }
                continue;
            }
            token if *token == Token::RParen || (keyword(token) == END && !open.is_empty()) => {
                depth -= level.0 + level.1;
                level = open.pop().unwrap_or_default();
                continue;
            }
            token if *token == Token::Comma || matches!(keyword(token), WHEN | THEN) => {
                depth -= std::mem::take(&mut level.1);
                continue;
            }
            Token::Word(word) => (
                matches!(word.keyword, UNION | INTERSECT | EXCEPT | JOIN),
                matches!(
                    word.keyword,
                    AND | OR | XOR | NOT | IS | IN | LIKE | ILIKE | BETWEEN | DIV | AT | COLLATE
                ),
            ),
            Token::Number(..) | Token::SingleQuotedString(_) | Token::Period | Token::Placeholder(_) => {
                continue;
            }
            _ => (false, true),
        };
        level = (level.0 + usize::from(lasting), level.1 + usize::from(passing));
        depth += usize::from(lasting || passing);
        if depth + open.len() > MAX_DEPTH {
            return plan_err!(
                "the statement chains more than {MAX_DEPTH} operators; use IN for a long list of values"
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn semicolons_in_strings_and_comments_end_nothing() {
        let script = "SELECT 'é;' -- one;\n;;\n/* ; */ SELECT `a;`";
        assert_eq!(split_script(script).unwrap(), [(1, "SELECT 'é;'"), (3, "SELECT `a;`")]);
        assert!(is_complete("SELECT 1; -- done") && !is_complete("SELECT ';"));
    }

    #[test]
    fn long_chains_are_refused_and_long_lists_are_not() {
        assert!(tokenize(&format!("SELECT {}1", "a OR ".repeat(50_000)), DoubleQuotes::Names).is_err());
        assert!(tokenize(&format!("SELECT a IN ({}1)", "-1, ".repeat(50_000)), DoubleQuotes::Names).is_ok());
    }
}
