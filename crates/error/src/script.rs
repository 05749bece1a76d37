//! The error of a statement as that of its script: where it is, and what had happened before.

use std::fmt;

use crate::datafusion_text::{around_line, unknown_name};
use crate::error::Error;

/// More statements than this are counted, not listed.
const MAX_LISTED: usize = 12;

/// Where a statement starts.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub line: u64,
    /// Unless it is in the script itself.
    pub file: Option<String>,
}

impl From<u64> for Place {
    fn from(line: u64) -> Self {
        Self { line, file: None }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}", self.line)?;
        self.file.iter().try_for_each(|file| write!(f, " of {file}"))
    }
}

impl Error {
    /// With the line that it names counted in a text of which the statement starts at `line`.
    pub fn counted_from(self, line: u64) -> Self {
        let text = self.to_string();
        match around_line(&text) {
            Some((before, own, after)) => {
                self.reworded(format!("{before}{}{after}", own.saturating_add(line) - 1))
            }
            None => self,
        }
    }

    /// This error, as that of one of several statements.
    pub fn at(self, place: &Place) -> Self {
        let error = self.counted_from(place.line);
        let message = format!("in the statement at {place}: {error}");
        error.reworded(message)
    }

    /// For an error that was found before the script began.
    pub fn before_any(self) -> Self {
        let message = format!("{self}\nNo statement of the script has run.");
        self.reworded(message)
    }

    /// For an error that ends a script, whose statements at `committed` have written something.
    pub fn after(self, committed: &[Place]) -> Self {
        let note = match committed {
            [] => "No earlier statement has written anything".into(),
            [only] => format!("The statement at {only} has committed"),
            [first, .., last]
                if committed.len() > MAX_LISTED || committed.windows(2).any(|it| it[0] == it[1]) =>
            {
                let (count, range) = (committed.len(), format!("from {first} to {last}"));
                format!(
                    "The first {count} writes, {}, have committed",
                    if first == last { format!("at {first}") } else { range }
                )
            }
            [others @ .., last] => {
                let others: Vec<_> = others.iter().map(Place::to_string).collect();
                format!("The statements at {} and {last} have committed", others.join(", "))
            }
        };
        let message = format!("{self}\n{note}.");
        self.reworded(message)
    }

    /// The line of the statement `sql`, from 1, that this error is most likely about.
    pub fn line_in(&self, sql: &str) -> u64 {
        let (text, is_word) = (self.to_string(), |c: char| c.is_alphanumeric() || c == '_');
        let table =
            text.strip_prefix("the table ").and_then(|it| it.split_once(" was not found")).map(|it| it.0);
        let by_name = unknown_name(&text).or(table).and_then(|name| {
            let name = name.to_lowercase();
            let has_name = |line: &str| {
                let line = line.to_lowercase();
                let code = line.split("--").next().unwrap_or_default();
                code.match_indices(&name).any(|(at, _)| {
                    !code[..at].ends_with(is_word) && !code[at + name.len()..].starts_with(is_word)
                })
            };
            sql.lines().position(has_name).map(|at| at as u64 + 1)
        });
        around_line(&text).map(|it| it.1).or(by_name).unwrap_or(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorClass;

    #[test]
    fn an_error_finds_its_line() {
        let sql = "SELECT -- nope\n nopes,\n t.Nope\nFROM gone";
        for (message, line) in [
            ("No field named t.nope. Did you mean 't.nopes'?", 3),
            ("No field named nope.", 3),
            ("the table gone was not found in the schema default", 4),
            ("syntax error: expected a value, found x at Line: 2, Column: 9", 2),
            ("the value 'x at Line: 2, Column: 9' cannot be cast to int", 1),
        ] {
            assert_eq!(Error::new(ErrorClass::Invalid, message).line_in(sql), line, "{message}");
        }
    }

    #[test]
    fn lines_are_those_of_the_script() {
        let error = Error::new(ErrorClass::Invalid, "found x at Line: 2, Column: 9").at(&5.into());
        assert_eq!(
            error.after(&[1.into(), 3.into()]).to_string(),
            "in the statement at line 5: found x at Line: 6, Column: 9\nThe statements at line 1 and line 3 have committed."
        );
    }
}
