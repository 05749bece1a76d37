//! Paths into JSON: Spark's `$.a[0]`, and the `a[0]` that follows a colon in Databricks.

use datafusion_common::{Result, exec_err};
use itertools::Itertools;

use super::tree::{Json, Spelling};
use crate::records::quoted;

pub(crate) enum Step {
    Key(String),
    /// In JSON it matches in any letter case.
    Name(String),
    Index(usize),
    Every,
}

/// `[0]` or `[*]`, after its opening bracket.
fn subscript(text: &str) -> Option<(Step, &str)> {
    match text.split_once(']')? {
        ("*", rest) => Some((Step::Every, rest)),
        (index, rest) => Some((Step::Index(index.parse().ok().filter(|_| !index.starts_with('+'))?), rest)),
    }
}

fn up_to_next_step(text: &str) -> Option<(&str, &str)> {
    Some(text.split_at(text.find(['.', '[']).unwrap_or(text.len()))).filter(|it| !it.0.is_empty())
}

/// None for a path that finds nothing in any JSON, as one with a wildcard for a key does in Spark.
pub(super) fn spark_steps(path: &str) -> Option<Vec<Step>> {
    let (mut rest, mut steps) = (path.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() {
        let step;
        (step, rest) = if let Some(after) = rest.strip_prefix("['") {
            let (key, rest) =
                after.split_once("']").filter(|it| !["", "*"].contains(&it.0) && !it.0.contains('\''))?;
            (Step::Key(key.trim_start().into()), rest)
        } else if let Some(after) = rest.strip_prefix('[') {
            subscript(after)?
        } else {
            let (key, rest) =
                up_to_next_step(rest.strip_prefix('.')?.trim_start()).filter(|it| !it.0.starts_with('*'))?;
            (Step::Key(key.into()), rest)
        };
        steps.push(step);
    }
    Some(steps)
}

/// How what a path finds is written. It depends on the wildcards before.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// A string has no quotes, and a wildcard that matches once adds no brackets.
    Bare,
    Quoted,
    /// An array gives its elements, at any depth.
    Flat,
}

pub(super) fn spark_extract(json: &Json, steps: &[Step]) -> Option<String> {
    let mut found = Vec::new();
    collect(json, steps, Style::Bare, Spelling::AsSpark, &mut found).then(|| found.join(","))
}

/// Adds to `out` what is written for `json`, and says whether anything matched.
fn collect(json: &Json, steps: &[Step], style: Style, spelling: Spelling, out: &mut Vec<String>) -> bool {
    let each = |items: &[Json], steps, style, spelling| {
        let mut parts = Vec::new();
        let matches = items.iter().filter(|item| collect(item, steps, style, spelling, &mut parts)).count();
        (parts, matches)
    };
    let bracketed = |parts: Vec<String>| format!("[{}]", parts.join(","));
    match (json, steps) {
        (Json::Text(text), []) if style == Style::Bare => out.push(text.to_string()),
        (Json::Array(items), []) if style == Style::Flat => {
            let (parts, matches) = each(items, steps, style, spelling);
            out.extend(parts);
            return matches > 0;
        }
        (_, []) => out.push(json.compact(spelling)),
        (Json::Object(members), [Step::Key(key), rest @ ..]) => {
            return members
                .iter()
                .any(|(name, it)| name == key && !it.is_null() && collect(it, rest, style, spelling, out));
        }
        (Json::Array(items), [Step::Index(at), rest @ ..]) => {
            let style = if matches!(rest, [Step::Every, ..]) { Style::Quoted } else { style };
            return items.get(*at).is_some_and(|item| collect(item, rest, style, spelling, out));
        }
        (Json::Array(items), [Step::Every, rest @ ..]) => {
            let (rest, inner, is_always_array) = match rest {
                [Step::Every, rest @ ..] => (rest, Style::Flat, true),
                _ if style == Style::Flat => (rest, Style::Flat, false),
                _ => (rest, Style::Quoted, style == Style::Quoted),
            };
            let (parts, matches) =
                each(items, rest, inner, if is_always_array { spelling } else { Spelling::Unescaped });
            if is_always_array || matches > 1 {
                out.push(bracketed(parts));
            } else if matches == 1 {
                out.push(parts.join(","));
            }
            return matches > 0;
        }
        _ => return false,
    }
    true
}

pub(crate) fn colon_steps(path: &str) -> Result<Vec<Step>> {
    let (mut rest, mut steps) = (path, Vec::new());
    while !rest.is_empty() || steps.is_empty() {
        let Some((step, after)) = colon_step(rest, steps.is_empty()) else {
            return exec_err!("{path} is not a path into JSON");
        };
        steps.push(step);
        rest = after;
    }
    Ok(steps)
}

fn colon_step(text: &str, is_first: bool) -> Option<(Step, &str)> {
    if let Some(after) = text.strip_prefix('[') {
        let Some(quote) = after.chars().next().filter(|it| ['\'', '"'].contains(it)) else {
            return subscript(after);
        };
        return quoted(&after[1..], quote)
            .and_then(|(key, rest)| Some((Step::Key(key), rest.strip_prefix(']')?)));
    }
    let text = text.strip_prefix('.').or(is_first.then_some(text))?;
    let (name, rest) = match text.strip_prefix('`') {
        Some(after) => quoted(after, '`')?,
        None => up_to_next_step(text).map(|(name, rest)| (name.into(), rest))?,
    };
    Some((Step::Name(name), rest))
}

pub(super) fn colon_extract(json: &Json, steps: &[Step]) -> Option<String> {
    follow(json, steps, false)
}

/// A wildcard gives an array with a place for each element, in which strings keep their quotes.
fn follow(json: &Json, steps: &[Step], is_in_array: bool) -> Option<String> {
    let (next, rest) = match (json, steps) {
        (Json::Null, _) => return None,
        (Json::Text(text), []) if !is_in_array => return Some(text.to_string()),
        (_, []) => return Some(json.compact(Spelling::AsGiven)),
        (Json::Object(members), [Step::Key(key), rest @ ..]) => {
            (&members.iter().find(|it| it.0 == *key)?.1, rest)
        }
        (Json::Object(members), [Step::Name(name), rest @ ..]) => {
            let is_named = |own: &str| {
                if own.is_ascii() && name.is_ascii() {
                    own.eq_ignore_ascii_case(name)
                } else {
                    own.to_lowercase() == name.to_lowercase()
                }
            };
            (&members.iter().find(|it| is_named(&it.0))?.1, rest)
        }
        (Json::Array(items), [Step::Index(at), rest @ ..]) => (items.get(*at)?, rest),
        (Json::Array(items), [Step::Every, rest @ ..]) => {
            let mut parts = items.iter().map(|it| follow(it, rest, true).unwrap_or_else(|| "null".into()));
            return Some(format!("[{}]", parts.join(",")));
        }
        _ => return None,
    };
    follow(next, rest, is_in_array)
}
