//! Where Spark's grammar of expressions and queries differs from the generic one of `sqlparser`.

mod intervals;

use std::any::TypeId;

use datafusion_sql::sqlparser::ast::*;
use datafusion_sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion_sql::sqlparser::keywords::Keyword;
use datafusion_sql::sqlparser::parser::{Parser, ParserError};
use datafusion_sql::sqlparser::tokenizer::Token;

use crate::syntax::keyword;
use crate::syntax::{call, cast, not};

type Parse<T = Expr> = Result<T, ParserError>;

/// Between the precedences of `+` and `&`.
const SHIFT: u8 = 27;

#[derive(Debug)]
pub(crate) struct SparkGrammar;

macro_rules! supported {
    ($($flag:ident)*) => { $(fn $flag(&self) -> bool { true })* };
}

impl Dialect for SparkGrammar {
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    supported! {
        allow_extract_custom
        allow_extract_single_quotes
        supports_bitwise_shift_operators
        supports_filter_during_aggregation
        supports_from_first_select
        supports_group_by_expr
        supports_group_by_with_modifier
        supports_interval_options
        supports_lambda_functions
        supports_left_associative_joins_without_parens
        supports_map_literal_with_angle_brackets
        supports_parens_around_table_factor
        supports_pipe_operator
        supports_select_item_multi_column_alias
        supports_select_wildcard_except
        supports_struct_literal
        supports_table_sample_before_alias
        supports_values_as_table_factor
        supports_window_clause_named_window_reference
        supports_window_function_null_treatment_arg
    }

    // Spark lacks these. They clash with nothing that it has, and stored views may use them.
    supported! {
        support_map_literal_syntax
        supports_array_typedef_with_brackets
        supports_comma_separated_trim
        supports_dictionary_syntax
        supports_extract_comma_syntax
        supports_limit_comma
        supports_projection_trailing_commas
        supports_select_wildcard_exclude
        supports_select_wildcard_replace
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Parse> {
        let is_call = parser.peek_nth_token_ref(1).token == Token::LParen;
        Some(match &parser.peek_token_ref().token {
            Token::Word(_) if parser.peek_nth_token_ref(1).token == Token::Arrow => lambda(parser),
            Token::Word(_) if leads_into_element(parser) => parser.parse_identifier().map(Expr::Identifier),
            Token::Word(word) => match word.keyword {
                Keyword::CEIL | Keyword::FLOOR if is_call => plain_call(parser),
                Keyword::CURRENT_CATALOG | Keyword::CURRENT_USER | Keyword::SESSION_USER | Keyword::USER
                    if is_call =>
                {
                    plain_call(parser)
                }
                Keyword::EXISTS if is_call && !starts_query(parser, 1) => plain_call(parser),
                Keyword::STRUCT if is_call && has_star(parser) => plain_call(parser),
                Keyword::USER if !is_call => parser.parse_identifier().map(Expr::Identifier),
                Keyword::INTERVAL => return intervals::literal(parser),
                _ if word.value == "timestamp_ltz"
                    && matches!(parser.peek_nth_token_ref(1).token, Token::SingleQuotedString(_)) =>
                {
                    parser.advance_token();
                    parser
                        .parse_value()
                        .map(|text| cast(Expr::Value(text), DataType::Timestamp(None, TimezoneInfo::None)))
                }
                _ => return None,
            },
            Token::ExclamationMark => operand(parser, self.prec_value(Precedence::UnaryNot)).map(not),
            Token::Tilde => operand(parser, self.prec_value(Precedence::MulDivModOp))
                .map(|it| call("bitwise_not", vec![it])),
            Token::LParen if !starts_query(parser, 0) && has_named_field(parser) => row(parser),
            _ => return None,
        })
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Parse<u8>> {
        Some(Ok(match parser.peek_token_ref().token {
            Token::StringConcat => self.prec_value(Precedence::PlusMinus),
            Token::ShiftLeft | Token::ShiftRight => SHIFT,
            Token::Colon => self.prec_value(Precedence::DoubleColon),
            _ => return None,
        }))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Parse> {
        let function = match parser.peek_token_ref().token {
            Token::ShiftLeft => "shiftleft",
            Token::ShiftRight if parser.peek_nth_token_ref(1).token == Token::Gt => {
                parser.advance_token();
                "shiftrightunsigned"
            }
            Token::ShiftRight => "shiftright",
            _ => return None,
        };
        Some(operand(parser, precedence).map(|right| call(function, vec![left.clone(), right])))
    }
}

/// What follows the operator that comes next.
fn operand(parser: &mut Parser, precedence: u8) -> Parse {
    parser.advance_token();
    parser.parse_subexpr(precedence)
}

fn plain_call(parser: &mut Parser) -> Parse {
    let name = parser.parse_identifier()?;
    parser.parse_function(name.into())
}

/// Also where the parameter's name is a keyword.
fn lambda(parser: &mut Parser) -> Parse {
    let params = OneOrManyWithParens::One(LambdaFunctionParameter {
        name: parser.parse_identifier()?,
        data_type: None,
    });
    Ok(Expr::Lambda(LambdaFunction {
        params,
        body: Box::new(operand(parser, 0)?),
        syntax: LambdaSyntax::Arrow,
    }))
}

/// Whether the brackets that open `ahead` tokens from here lead to a query.
fn starts_query(parser: &Parser, ahead: usize) -> bool {
    let first =
        (parser.index() + ahead..).map(|at| &parser.token_at(at).token).find(|it| **it != Token::LParen);
    matches!(first.map(keyword), Some(Keyword::SELECT | Keyword::WITH | Keyword::VALUES | Keyword::FROM))
}

/// The places of the tokens that are directly within the brackets that open at `start`.
fn within<'a>(parser: &'a Parser, start: usize) -> impl Iterator<Item = usize> + 'a {
    let depths = (start..).scan(0, |depth, at| {
        match parser.token_at(at).token {
            Token::LParen => *depth += 1,
            Token::RParen => *depth -= 1,
            Token::EOF => return None,
            _ => {}
        }
        (*depth > 0).then_some((at, *depth))
    });
    depths.filter(|it| it.1 == 1).map(|it| it.0)
}

/// Whether the brackets that open here are a row such as `(0 AS total, 0 AS n)`.
fn has_named_field(parser: &Parser) -> bool {
    within(parser, parser.index()).any(|at| keyword(&parser.token_at(at).token) == Keyword::AS)
}

/// `sqlparser` takes `a[0]:b` for a type and a parameter.
fn leads_into_element(parser: &Parser) -> bool {
    let token = |at| &parser.peek_nth_token_ref(at).token;
    let mut at = 1;
    while matches!([token(at), token(at + 1)], [Token::Period, Token::Word(_)]) {
        at += 2;
    }
    let name_end = at;
    while matches!(
        [token(at), token(at + 1), token(at + 2)],
        [Token::LBracket, Token::Number(..), Token::RBracket]
    ) {
        at += 3;
    }
    at > name_end && *token(at) == Token::Colon
}

/// Whether the call that starts here has an argument such as `*` or `t.*`.
fn has_star(parser: &Parser) -> bool {
    let is_star = |at| {
        parser.token_at(at).token == Token::Mul
            && matches!(parser.token_at(at + 1).token, Token::Comma | Token::RParen)
    };
    within(parser, parser.index() + 1).any(is_star)
}

fn row(parser: &mut Parser) -> Parse {
    parser.expect_token(&Token::LParen)?;
    let values = parser.parse_comma_separated(|parser| {
        let value = parser.parse_expr()?;
        Ok(match parser.parse_keyword(Keyword::AS) {
            true => Expr::Named { expr: Box::new(value), name: parser.parse_identifier()? },
            false => value,
        })
    })?;
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::Struct { values, fields: Vec::new() })
}
