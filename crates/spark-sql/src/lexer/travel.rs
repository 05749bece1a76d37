//! Time travel, which `sqlparser` is given as an argument of the table.

use datafusion_common::Result;
use datafusion_sql::sqlparser::keywords::Keyword;
use datafusion_sql::sqlparser::parser::Parser;
use datafusion_sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::grammar::SparkGrammar;
use crate::syntax::keyword;

/// The arguments that `VERSION AS OF` and `TIMESTAMP AS OF` turn into.
pub(crate) const VERSION: &str = "__weir_version";
pub(crate) const TIMESTAMP: &str = "__weir_timestamp";

/// Turns `t [FOR] VERSION AS OF x` and `t@vx` into `t(__weir_version => x)`, and likewise for a timestamp.
pub(super) fn time_travel_as_arguments(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let (mut done, mut rest) = (Vec::<TokenWithSpan>::with_capacity(tokens.len()), tokens.as_slice());
    while let Some((first, others)) = rest.split_first() {
        let placed = |token| TokenWithSpan::new(token, first.span);
        if let (Some(Token::Word(_)), Token::AtSign, [suffix, after @ ..]) =
            (done.last().map(|it| &it.token), &first.token, others)
            && let Some((argument, value)) = travel_suffix(&suffix.token.to_string())
        {
            let value = Token::SingleQuotedString(value);
            done.extend(
                [Token::LParen, Token::make_word(argument, None), Token::RArrow, value, Token::RParen]
                    .map(placed),
            );
            rest = after;
            continue;
        }
        let next = |at: usize| others.get(at).map(|it| keyword(&it.token));
        let argument = match keyword(&first.token) {
            _ if (next(0), next(1)) != (Some(Keyword::AS), Some(Keyword::OF)) => None,
            Keyword::VERSION => Some(VERSION),
            Keyword::TIMESTAMP | Keyword::SYSTEM_TIME => Some(TIMESTAMP),
            _ => None,
        };
        let Some(argument) = argument else {
            done.push(first.clone());
            rest = others;
            continue;
        };
        let mut parser = Parser::new(&SparkGrammar)
            .with_tokens_with_locations(others[2..].iter().take(256).cloned().collect());
        parser.parse_expr()?;
        let (value, after) = others[2..].split_at(parser.index().min(others.len() - 2));
        done.pop_if(|last| keyword(&last.token) == Keyword::FOR);
        done.extend([Token::LParen, Token::make_word(argument, None), Token::RArrow].map(placed));
        done.extend(value.iter().cloned().chain([placed(Token::RParen)]));
        rest = after;
    }
    Ok(done)
}

/// The argument and its value for what follows the `@` of a name: `v3`, or a time as `yyyyMMddHHmmssSSS`.
pub(crate) fn travel_suffix(text: &str) -> Option<(&'static str, String)> {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    match text.strip_prefix(['v', 'V']) {
        Some(version) => is_number(version).then(|| (VERSION, version.into())),
        None => (is_number(text) && text.len() == 17).then(|| {
            let parts = [
                (0..4, "-"),
                (4..6, "-"),
                (6..8, " "),
                (8..10, ":"),
                (10..12, ":"),
                (12..14, "."),
                (14..17, ""),
            ];
            (TIMESTAMP, parts.into_iter().flat_map(|(digits, after)| [&text[digits], after]).collect())
        }),
    }
}
