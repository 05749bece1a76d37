//! The interactive prompt.

use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, Editor, Helper, highlight::Highlighter, hint::Hinter};

use super::engine::Engine;
use super::{completion, running, script};
use crate::Result;
use crate::arguments::Format;

const EXITS: [&str; 3] = ["exit", "quit", "\\q"];
const HELPS: [&str; 4] = ["help", "?", "\\?", "\\h"];
const HELP: &str = "\
A statement runs once it ends in a semicolon.

  SHOW SCHEMAS;  SHOW TABLES;  USE schema;    What there is
  DESCRIBE t;  SHOW CREATE TABLE t;           A table's columns
  DESCRIBE HISTORY t;  DESCRIBE DETAIL t;     Its commits and its files
  SHOW FUNCTIONS;  DESCRIBE FUNCTION f;       Functions
  EXPLAIN ANALYZE query;  SHOW ADVICE;        The files that a query skips
  SET;  SET name = value;                     Settings
  SELECT * FROM read_files('folder');         CSV, JSON and Parquet

  Tab           Completes a schema, a table or a column
  Up, Ctrl-R    Steps through and searches the history
  Ctrl-C        Cancels, and keeps the session
  Ctrl-D, exit  Leaves";

pub(super) async fn run(engine: &Engine, format: Format) -> Result {
    let history = std::env::home_dir().unwrap_or_default().join(".weir_history");
    let mut editor: Editor<PromptHelper, FileHistory> =
        Editor::with_config(Config::builder().completion_type(CompletionType::List).build())?;
    editor.set_helper(Some(PromptHelper(engine)));
    // There is no history the first time, and none where the home folder cannot be written.
    editor.load_history(&history).ok();
    eprintln!("End a statement with a semicolon. Type help for more, or exit to leave.");
    loop {
        let text = match tokio::task::block_in_place(|| editor.readline("weir> ")) {
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            other => other?,
        };
        if is_one_of(&text, &EXITS) {
            return Ok(());
        }
        if is_one_of(&text, &HELPS) {
            println!("{HELP}");
            continue;
        }
        editor.add_history_entry(&text)?;
        editor.append_history(&history).ok();
        if let Err(error) = async { running::run_all(engine, &script::of_text(&text)?, format).await }.await {
            eprintln!("error: {error}");
        }
    }
}

fn is_one_of(line: &str, words: &[&str]) -> bool {
    words.contains(&line.trim().trim_end_matches(';').to_lowercase().as_str())
}

struct PromptHelper<'a>(&'a Engine);

impl Completer for PromptHelper<'_> {
    type Candidate = String;

    fn complete(&self, line: &str, end: usize, _: &Context) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(tokio::runtime::Handle::current().block_on(completion::candidates(self.0, line, end)))
    }
}

impl Validator for PromptHelper<'_> {
    fn validate(&self, typed: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let is_done = is_one_of(typed.input(), &[&EXITS[..], &HELPS].concat())
            || weir_spark_sql::is_complete(typed.input());
        Ok(if is_done { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Hinter for PromptHelper<'_> {
    type Hint = String;
}

impl Highlighter for PromptHelper<'_> {}

impl Helper for PromptHelper<'_> {}
