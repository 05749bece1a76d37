//! Fills in `${name}`, `:name` and `IDENTIFIER(..)` before a statement is parsed.
//!
//! A value stays one string, one number or one name, whatever characters it has.

use std::borrow::Cow;
use std::ops::Range;

use datafusion_common::{Result, plan_datafusion_err, plan_err};
use datafusion_sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use itertools::Itertools;

use crate::lexer::{Cursor, MAX_SQL_BYTES, parameter_name, scan, unescaped};
use crate::names::{quoted, string_literal};
use crate::variables::Variables;

/// `sql` with its values. `${name}` is left alone unless `fills_braces`.
pub fn substitute<'a>(sql: &'a str, variables: &Variables, fills_braces: bool) -> Result<Cow<'a, str>> {
    let mut sql = Cow::Borrowed(sql);
    if fills_braces && variables.bytes() > 0 && sql.contains('$') {
        replace(&sql, |text, tokens, at| {
            check_no_bare_widget(&text[tokens.bytes[at].clone()], variables).map(|()| None)
        })?;
    }
    if fills_braces && sql.contains("${") {
        sql = replace(&sql, |text, tokens, at| braces(text, tokens, at, variables))?.into();
    }
    if variables.bytes() > 0 && sql.contains(':') {
        let named = |_: &str, tokens: &Tokens, at| {
            let value = parameter_name(&tokens.all, at).and_then(|name| variables.text(name));
            Ok(value.map(|it| {
                (tokens.bytes[at].start..tokens.bytes[at + 1].end, format!(" {} ", string_literal(it)))
            }))
        };
        sql = replace(&sql, named)?.into();
    }
    if has_word(&sql, "getargument") {
        sql = replace(&sql, |_, tokens, at| get_argument(tokens, at, variables))?.into();
    }
    if has_word(&sql, "identifier") {
        sql = replace(&sql, |_, tokens, at| identifier(tokens, at, variables))?.into();
    }
    Ok(sql)
}

fn has_word(sql: &str, word: &str) -> bool {
    sql.as_bytes().windows(word.len()).any(|it| it.eq_ignore_ascii_case(word.as_bytes()))
}

/// Older runtimes of Databricks fill in `$name`, and newer ones leave it as it is.
fn check_no_bare_widget(token: &str, variables: &Variables) -> Result<()> {
    for (at, _) in token.match_indices('$').filter(|(at, _)| !token[..*at].ends_with('\\')) {
        let name =
            token[at + 1..].split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
        if variables.is_widget(name) {
            return plan_err!(
                "${name} could mean the widget {name}; write ${{{name}}} for its value, or \\${name} for this text"
            );
        }
    }
    Ok(())
}

/// Databricks' `getArgument('name')`.
fn get_argument(tokens: &Tokens, at: usize, variables: &Variables) -> Result<Replacement> {
    let next: Vec<_> = tokens.all[at..].iter().take(4).map(|it| &it.token).collect();
    let name = match next[..] {
        [Token::Word(call), ..] if !call.value.eq_ignore_ascii_case("getargument") => return Ok(None),
        [Token::Word(_), Token::LParen, Token::SingleQuotedString(name), Token::RParen] => name,
        [Token::Word(_), Token::LParen, Token::Word(name), Token::RParen]
            if name.quote_style == Some('"') =>
        {
            &name.value
        }
        _ => return Ok(None),
    };
    let value = variables.text(name).ok_or_else(|| {
        plan_datafusion_err!("the widget {name} has no value; give it one with --var {name}=..")
    })?;
    Ok(Some((tokens.bytes[at].start..tokens.bytes[at + 3].end, format!(" {} ", string_literal(value)))))
}

struct Tokens {
    all: Vec<TokenWithSpan>,
    /// Where each is in the text.
    bytes: Vec<Range<usize>>,
}

/// A part of the text, and what takes its place.
type Replacement = Option<(Range<usize>, String)>;

fn replace(sql: &str, at_token: impl Fn(&str, &Tokens, usize) -> Result<Replacement>) -> Result<String> {
    let (all, mut cursor) = (scan(sql)?, Cursor::new(sql));
    let bytes = all.iter().map(|it| cursor.offset_of(it.span.start)..cursor.offset_of(it.span.end)).collect();
    let (tokens, mut done, mut end) = (Tokens { all, bytes }, String::new(), 0);
    for at in 0..tokens.all.len() {
        if tokens.bytes[at].start >= end
            && let Some((old, new)) = at_token(sql, &tokens, at)?
        {
            done.extend([&sql[end..old.start], &new]);
            end = old.end;
            check_size(&done)?;
        }
    }
    Ok(done + &sql[end..])
}

fn check_size(text: &str) -> Result<()> {
    if text.len() > MAX_SQL_BYTES {
        return plan_err!(
            "with its variables, the SQL text is longer than the limit of {MAX_SQL_BYTES} bytes"
        );
    }
    Ok(())
}

/// The length of the `${name}` that `text` starts with, and its value.
fn reference<'a>(text: &str, variables: &'a Variables) -> Result<Option<(usize, &'a str)>> {
    let Some(rest) = text.strip_prefix("${") else { return Ok(None) };
    let (written, after) =
        rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && !"_.:".contains(c)).unwrap_or(rest.len()));
    if !after.starts_with('}') || !written.starts_with(|c: char| c.is_alphabetic() || c == '_') {
        return Ok(None);
    }
    let name = written.strip_prefix("hivevar:").unwrap_or(written);
    let value = variables.text(name).ok_or_else(|| {
        plan_datafusion_err!(
            "${{{written}}} has no value; give it one with --var {name}=.. or SET weir.var.{name} = '..', \
             or set spark.sql.variable.substitute to false"
        )
    })?;
    Ok(Some((written.len() + 3, value)))
}

fn braces(sql: &str, tokens: &Tokens, at: usize, variables: &Variables) -> Result<Replacement> {
    let bytes = tokens.bytes[at].clone();
    let escaped: fn(&str) -> Option<String> = match &tokens.all[at].token {
        Token::Word(word) if word.quote_style == Some('`') => |it| Some(it.replace('`', "``")),
        Token::SingleQuotedString(_) => |it| Some(it.replace('\\', "\\\\").replace('\'', "\\'")),
        // These have no escape that holds whichever way they are read.
        Token::Word(word) if word.quote_style.is_some() => {
            |it| (!it.contains(['"', '\\'])).then(|| it.into())
        }
        Token::SingleQuotedRawStringLiteral(_) | Token::DoubleQuotedRawStringLiteral(_) => {
            |it| (!it.contains(['"', '\''])).then(|| it.into())
        }
        _ => {
            let Some((length, value)) = reference(&sql[bytes.start..], variables)? else { return Ok(None) };
            let is_name = value.chars().all(|c| c.is_alphanumeric() || "_.".contains(c));
            let is_string = || {
                scan(value).is_ok_and(|it| {
                    matches!(it[..], [TokenWithSpan { token: Token::SingleQuotedString(_), .. }])
                }) && value.starts_with('\'')
                    && value.ends_with('\'')
                    && !value.contains("--")
            };
            let filled = match value {
                _ if is_name => value.into(),
                _ if value.parse::<f64>().is_ok() || is_string() => format!(" {value} "),
                _ => {
                    return plan_err!(
                        "outside of quotes {} must be a name or a number, not '{value}'",
                        &sql[bytes.start..][..length]
                    );
                }
            };
            return Ok(Some((bytes.start..bytes.start + length, filled)));
        }
    };
    let (mut done, mut rest) = (String::new(), &sql[bytes.clone()]);
    while let Some(start) = rest.find("${") {
        done += &rest[..start];
        // After a backslash, the value's own escapes would be read wrongly.
        let is_escaped = done.chars().rev().take_while(|c| *c == '\\').count() % 2 == 1;
        let (length, filled) = match if is_escaped { None } else { reference(&rest[start..], variables)? } {
            Some((length, value)) => (
                length,
                escaped(value)
                    .ok_or_else(|| plan_datafusion_err!("'{value}' can only be filled into single quotes"))?,
            ),
            None => (2, "${".into()),
        };
        done += &filled;
        check_size(&done)?;
        rest = &rest[start + length..];
    }
    Ok(Some((bytes, done + rest)))
}

/// `IDENTIFIER` of strings and variables, which may be joined by `||`.
fn identifier(tokens: &Tokens, at: usize, variables: &Variables) -> Result<Replacement> {
    let token = |at: usize| tokens.all.get(at).map_or(&Token::EOF, |it| &it.token);
    if !matches!(token(at), Token::Word(it) if it.quote_style.is_none() && it.value.eq_ignore_ascii_case("identifier"))
        || *token(at + 1) != Token::LParen
    {
        return Ok(None);
    }
    let (mut name, mut end) = (String::new(), at + 2);
    let mut is_known = true;
    while *token(end) != Token::RParen {
        match token(end) {
            Token::SingleQuotedString(text) => name += &unescaped(text, '\''),
            Token::Word(it) if it.quote_style == Some('"') => name += &unescaped(&it.value, '"'),
            Token::Word(it) if variables.is_unknown(&it.value.to_lowercase()) => is_known = false,
            Token::Word(it)
                if let Some(Some(text)) =
                    variables.value(&it.value.to_lowercase()).and_then(|it| it.try_as_str()) =>
            {
                name += text
            }
            Token::StringConcat => {}
            _ => return Ok(None),
        }
        check_size(&name)?;
        end += 1;
    }
    // This name parses wherever any does.
    let name = if is_known { name } else { "weir".into() };
    let (scanned, is_call) = (scan(&name).unwrap_or_default(), *token(end + 1) == Token::LParen);
    let part = |tokens: &[TokenWithSpan]| match tokens {
        // Functions are found only by their bare names.
        [TokenWithSpan { token: Token::Word(it), .. }] if it.quote_style.is_none() && is_call => {
            Some(it.value.clone())
        }
        [TokenWithSpan { token: Token::Word(it), .. }] if it.quote_style != Some('"') => {
            Some(quoted(&it.value.replace("``", "`")))
        }
        _ => None,
    };
    match scanned.split(|it| it.token == Token::Period).map(part).collect::<Option<Vec<_>>>() {
        Some(parts) => Ok(Some((tokens.bytes[at].start..tokens.bytes[end].end, parts.iter().join(".")))),
        None => plan_err!("IDENTIFIER takes a name, not '{name}'"),
    }
}
