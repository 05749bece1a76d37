//! How a statement's names were typed. They are matched in lower case, and shown as they were typed.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion_common::{DFSchema, Result, plan_err};
use datafusion_sql::sqlparser::ast::{BinaryOperator, Expr, Ident, Value, Visit, visit_expressions};
use datafusion_sql::sqlparser::tokenizer::Location;

use crate::syntax::path_of;

const SETTING: &str = "spark.sql.ansi.doubleQuotedIdentifiers";

/// What `"x"` is. Spark reads a string, and drivers send a name. A guess is refused where it could change a result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DoubleQuotes {
    Names,
    Strings,
    LikelyNames,
    LikelyStrings,
}

impl DoubleQuotes {
    pub fn settled(are_names: bool) -> Self {
        if are_names { Self::Names } else { Self::Strings }
    }

    pub fn are_names(self) -> bool {
        matches!(self, Self::Names | Self::LikelyNames)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Spellings {
    /// Each word, by its place.
    words: BTreeMap<Location, String>,
    /// The places of the texts in double quotes that may have been meant the other way.
    guesses: BTreeSet<Location>,
}

/// Texts in double quotes that were taken for strings.
pub(crate) struct GuessedStrings(Vec<String>);

impl Spellings {
    pub(crate) fn insert(&mut self, place: Location, typed: String) {
        self.words.insert(place, typed);
    }

    pub(crate) fn insert_guess(&mut self, place: Location) {
        self.guesses.insert(place);
    }

    pub fn of(&self, name: &Ident) -> String {
        self.words
            .get(&name.span.start)
            .filter(|typed| typed.to_lowercase() == name.value)
            .unwrap_or(&name.value)
            .clone()
    }

    /// Where and how the next word from `place` on that is `lower` was typed, for a name that has lost its own place.
    pub(crate) fn next(&self, place: Location, lower: &str) -> Option<(&Location, &String)> {
        self.words.range(place..).find(|it| it.1.to_lowercase() == lower)
    }

    pub(crate) fn guessed_strings(&self, tree: &impl Visit) -> GuessedStrings {
        let mut texts = Vec::new();
        if !self.guesses.is_empty() {
            let ControlFlow::<Infallible>::Continue(()) = visit_expressions(tree, |expr| {
                if let Expr::Value(it) = expr
                    && let (Value::SingleQuotedString(text), true) =
                        (&it.value, self.guesses.contains(&it.span.start))
                {
                    texts.push(text.clone());
                }
                ControlFlow::Continue(())
            });
        }
        GuessedStrings(texts)
    }

    /// Refuses a comparison of a column without quotes with a name in double quotes that needs none.
    pub(crate) fn check_guessed_names(&self, expr: &Expr) -> Result<()> {
        use BinaryOperator::*;
        let operands: Vec<&Expr> = match expr {
            _ if self.guesses.is_empty() => return Ok(()),
            Expr::BinaryOp { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship, right }
            | Expr::IsDistinctFrom(left, right)
            | Expr::IsNotDistinctFrom(left, right)
            | Expr::Like { expr: left, pattern: right, .. }
            | Expr::ILike { expr: left, pattern: right, .. } => vec![left, right],
            Expr::Between { expr, low, high, .. } => vec![expr, low, high],
            Expr::InList { expr, list, .. } => list.iter().chain([&**expr]).collect(),
            Expr::Case { operand: Some(value), conditions, .. } => {
                conditions.iter().map(|it| &it.condition).chain([&**value]).collect()
            }
            _ => return Ok(()),
        };
        let paths = || operands.iter().filter_map(|it| path_of(it));
        let guessed = paths().find(|path| matches!(path, [name] if self.guesses.contains(&name.span.start)));
        match guessed.filter(|_| paths().any(|path| path.iter().all(|it| it.quote_style.is_none()))) {
            Some(path) => ambiguous(&self.of(&path[0])),
            None => Ok(()),
        }
    }
}

impl GuessedStrings {
    /// Refuses one that spells a column of `schema`.
    pub(crate) fn check(&self, schema: &DFSchema) -> Result<()> {
        self.0
            .iter()
            .find(|text| schema.has_column_with_unqualified_name(&text.to_lowercase()))
            .map_or(Ok(()), |it| ambiguous(it))
    }
}

fn ambiguous(text: &str) -> Result<()> {
    plan_err!(
        "\"{text}\" could be a string or a name; write '{text}' for the string or `{text}` for the name, or set {SETTING}"
    )
}
