//! Scripts, which may be notebooks as Databricks and Fabric export them.
//!
//! An export has a cell's text as it is if that is in the notebook's own language, and else in comments that start
//! with `MAGIC`. So to a reader of plain SQL, cells run into each other and some are not there at all.

use std::borrow::Cow;

use datafusion_common::{Result, not_impl_err, plan_err};
use weir_error::Error;

use crate::lexer::{MAX_SQL_BYTES, has_comment, split_script};

#[derive(Clone, Debug, PartialEq)]
pub enum Step<'a> {
    Sql(Cow<'a, str>),
    /// `%run`, with values for the widgets of the other notebook.
    Run {
        path: String,
        arguments: Vec<(String, String)>,
    },
}

/// A notebook's own language, and how comments start in it.
#[derive(Clone, Copy)]
struct Language {
    name: &'static str,
    comment: &'static str,
}

const SQL: Language = Language { name: "SQL", comment: "--" };
const LANGUAGES: [Language; 3] =
    [SQL, Language { name: "Python or R", comment: "#" }, Language { name: "Scala", comment: "//" }];
const HEADERS: [&str; 2] = ["Databricks notebook source", "Fabric notebook source"];

/// The steps of a script, each with the line that it starts on.
pub fn read_script(script: &str) -> Result<Vec<(u64, Step<'_>)>> {
    let script = script.trim_start_matches('\u{feff}');
    // A comment ends only at a line feed, so with these line ends the first would hide all that follows.
    if script.starts_with("--") && script.contains('\r') && !script.contains('\n') {
        let with_feeds = script.replace('\r', "\n");
        return Ok(read_script(&with_feeds)?
            .into_iter()
            .map(|(line, step)| (line, step.into_owned()))
            .collect());
    }
    let Some(language) = language_of(script) else {
        return Ok(split_script(script)?
            .into_iter()
            .map(|(line, sql)| (line, Step::Sql(sql.into())))
            .collect());
    };
    let lines: Vec<(u64, &str)> = (1..).zip(script.lines()).collect();
    let is_fabrics =
        script.trim_start().lines().next().and_then(|first| language.comment_in(first)) == Some(HEADERS[1]);
    let starts_cell = |line| {
        language.comment_in(line).is_some_and(if is_fabrics { is_fabric_separator } else { is_separator })
    };
    let (mut cells, mut steps) = (lines.chunk_by(|_, next| !starts_cell(next.1)).peekable(), Vec::new());
    while let Some(cell) = cells.next() {
        // Fabric has a cell's settings after it. One that is frozen is switched off.
        let freezes = |line: &str| {
            language.comment_in(line).is_some_and(|it| it.replace([' ', ','], "") == "META\"frozen\":true")
        };
        if !(is_fabrics && cells.peek().is_some_and(|next| next.iter().any(|(_, line)| freezes(line)))) {
            steps.extend(steps_of(cell, language)?);
        }
    }
    Ok(steps)
}

impl Step<'_> {
    fn into_owned<'a>(self) -> Step<'a> {
        match self {
            Self::Sql(sql) => Step::Sql(sql.into_owned().into()),
            Self::Run { path, arguments } => Step::Run { path, arguments },
        }
    }
}

/// Likewise where there are no files for `%run` to read.
pub fn statements_of(script: &str) -> Result<Vec<(u64, Cow<'_, str>)>> {
    let statement = |(line, step)| match step {
        Step::Sql(sql) => Ok((line, sql)),
        Step::Run { .. } => {
            not_impl_err!("the %run at line {line} names a file, which only `weir sql` can read")
        }
    };
    read_script(script)?.into_iter().map(statement).collect()
}

/// `None` if the script is no notebook. Cells that were copied out of one have no header.
fn language_of(script: &str) -> Option<Language> {
    let first = script.trim_start().lines().next().filter(|_| script.len() <= MAX_SQL_BYTES)?;
    let has_header = |language: &Language| language.comment_in(first).is_some_and(|it| HEADERS.contains(&it));
    let is_mark = |comment: &str| is_separator(comment) || magic_in(comment).is_some_and(is_command);
    let has_cells = || {
        script.lines().any(|line| SQL.comment_in(line).is_some_and(is_mark)) && has_comment(script, is_mark)
    };
    LANGUAGES.into_iter().find(has_header).or_else(|| (is_command(first) || has_cells()).then_some(SQL))
}

impl Language {
    fn comment_in(self, line: &str) -> Option<&str> {
        line.strip_prefix(self.comment).map(str::trim)
    }

    /// The text of a line of a cell in another language.
    fn magic_in(self, line: &str) -> Option<&str> {
        magic_in(line.strip_prefix(self.comment)?.trim_start())
    }
}

fn magic_in(comment: &str) -> Option<&str> {
    comment.strip_prefix("MAGIC ").or((comment.trim_end() == "MAGIC").then_some(""))
}

fn is_command(text: &str) -> bool {
    let text = text.trim_start();
    text.starts_with('%') && text.trim_start_matches('%').starts_with(|c: char| c.is_ascii_alphabetic())
}

fn is_separator(comment: &str) -> bool {
    comment.starts_with("COMMAND ----------")
}

fn is_fabric_separator(comment: &str) -> bool {
    comment
        .split_once(" ********")
        .is_some_and(|it| ["CELL", "PARAMETERS CELL", "MARKDOWN", "METADATA"].contains(&it.0))
}

fn steps_of<'a>(cell: &[(u64, &str)], language: Language) -> Result<Vec<(u64, Step<'a>)>> {
    // Of a line in the notebook's own language, unless it is a comment or blank.
    let is_code = |line: &str| !line.trim().is_empty() && !line.trim_start().starts_with(language.comment);
    let has_text = |line: &str| language.magic_in(line).map_or(is_code(line), |text| !text.trim().is_empty());
    let Some(start) = cell.iter().position(|(_, line)| has_text(line)) else { return Ok(Vec::new()) };
    let (cell, (number, first)) = (&cell[start..], cell[start]);
    let is_magic = language.magic_in(first).is_some();
    let is_stray =
        |line: &str| if is_magic { is_code(line) } else { language.magic_in(line).is_some_and(is_command) };
    match cell.iter().position(|(_, line)| is_stray(line)) {
        Some(end) if language.magic_in(first).is_some_and(|text| text.trim_start().starts_with("%md")) => {
            return steps_of(&cell[end..], language);
        }
        Some(at) => {
            return plan_err!(
                "line {} is in another language than its cell; start a new cell before it",
                cell[at].0
            );
        }
        None => {}
    }
    let lines: Vec<&str> = cell
        .iter()
        .map(|(_, line)| if is_magic { language.magic_in(line).unwrap_or_default() } else { line })
        .collect();
    let text = lines.join("\n");
    let (command, rest) = match text.trim_start() {
        text if is_command(text) => text.split_at(text.find(char::is_whitespace).unwrap_or(text.len())),
        _ if language.name == SQL.name && !is_magic => ("%sql", &*text),
        _ if is_magic => return plan_err!("the cell at line {number} does not start with %sql, %md or %run"),
        _ => {
            return not_impl_err!(
                "the cell at line {number} is in {}, and Weir runs only SQL",
                language.name
            );
        }
    };
    match command.trim_start_matches('%').to_lowercase().as_str() {
        "sql" => {
            let statements = split_script(rest).map_err(|error| Error::from(error).counted_from(number))?;
            Ok(statements
                .into_iter()
                .map(|(line, sql)| (number + line - 1, Step::Sql(sql.to_owned().into())))
                .collect())
        }
        "md" | "md-sandbox" | "skip" | "environment" => Ok(Vec::new()),
        "run" => match run_step(rest) {
            Some(step) => Ok(vec![(number, step)]),
            None => plan_err!("the %run at line {number} takes a path, then only values such as $day=\"1\""),
        },
        _ if rest.trim().is_empty() => Ok(Vec::new()),
        _ => not_impl_err!("the cell at line {number} is {command}, and Weir runs only SQL"),
    }
}

fn run_step<'a>(text: &str) -> Option<Step<'a>> {
    /// A text in quotes, or else a word, and what follows it.
    fn word(text: &str) -> Option<(&str, &str)> {
        let (word, rest) = match text.chars().next()? {
            quote @ ('"' | '\'') => text[1..].split_once(quote)?,
            _ => text.split_once(char::is_whitespace).unwrap_or((text, "")),
        };
        Some((word, rest.trim_start()))
    }
    let ((path, mut rest), mut arguments) = (word(text.trim_start())?, Vec::new());
    while !rest.is_empty() {
        let (name, value) = rest.strip_prefix('$')?.split_once('=')?;
        let (value, after) = word(value.trim_start())?;
        arguments.push((name.trim().into(), value.into()));
        rest = after;
    }
    Some(Step::Run { path: path.into(), arguments })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CUT: &str = "\n-- COMMAND ----------\n";

    fn read(script: &str) -> String {
        let show = |(line, step)| match step {
            Step::Sql(sql) => format!("{line}: {sql}"),
            Step::Run { path, arguments } => format!("{line}: run {path} {arguments:?}"),
        };
        read_script(script)
            .map_or_else(|error| error.to_string(), |steps| itertools::join(steps.into_iter().map(show), "|"))
    }

    #[test]
    fn cells_end_statements() {
        for (cells, steps) in [
            (
                &["-- Databricks notebook source\nSELECT 1", "-- DBTITLE 1,It's two\nSELECT 2; SELECT 3"][..],
                "2: SELECT 1|5: SELECT 2|5: SELECT 3",
            ),
            (
                &["-- MAGIC %md\n-- MAGIC # It's; text", "-- MAGIC %sql\n-- MAGIC SELECT\n-- MAGIC  1"],
                "5: SELECT\n 1",
            ),
            (
                &["%sql SELECT 1", "", "-- MAGIC %run \"./a b\" $x=\"1 2\" $y=3"],
                "1: SELECT 1|5: run ./a b [(\"x\", \"1 2\"), (\"y\", \"3\")]",
            ),
            (&["SELECT 'a", "b'"], "1: SELECT 'a\n-- COMMAND ----------\nb'"),
            (
                &["DELETE FROM t\n-- MAGIC number\nWHERE k = 7", "SELECT 1"],
                "1: DELETE FROM t\n-- MAGIC number\nWHERE k = 7|5: SELECT 1",
            ),
        ] {
            assert_eq!(read(&cells.join(CUT)), steps);
        }
        assert_eq!(
            read("# Databricks notebook source\r\n# MAGIC %sql\r\n# MAGIC SELECT 1\r\n"),
            "3: SELECT 1"
        );
        assert_eq!(
            read("-- Fabric notebook source\n-- CELL ********\nSELECT 1\n-- METADATA ********\n-- META {}"),
            "3: SELECT 1"
        );
    }

    #[test]
    fn what_is_switched_off_does_not_run() {
        let cell = |sql, frozen| {
            format!("-- CELL ********\n{sql}\n-- METADATA ********\n-- META   \"frozen\": {frozen},\n")
        };
        assert_eq!(
            read(&format!(
                "-- Fabric notebook source\n{}{}",
                cell("DROP TABLE t", true),
                cell("SELECT 1", false)
            )),
            "7: SELECT 1"
        );
        assert_eq!(
            read(&["SELECT 1", "-- MAGIC %environment\n-- MAGIC \"client\": \"1\""].join(CUT)),
            "1: SELECT 1"
        );
    }

    #[test]
    fn no_cell_is_passed_over() {
        assert_eq!(read("-- Databricks notebook source\rSELECT 1\r"), "2: SELECT 1");
        for (script, cause) in [
            ("SELECT 1;\n-- COMMAND ----------\n-- MAGIC %python\n-- MAGIC x = 1", "line 3 is %python"),
            ("SELECT 1;\n-- MAGIC %scala\n-- MAGIC val x = 1", "line 2 is in another language"),
            ("-- MAGIC %sql SELECT 1\n+ 1", "line 2 is in another language"),
            ("# Databricks notebook source\nx = 1", "line 2 is in Python"),
            ("%run a b", "takes a path"),
        ] {
            assert!(read(script).contains(cause), "{script}: {}", read(script));
        }
    }
}
