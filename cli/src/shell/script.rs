//! Reads a script, with the notebooks that it has `%run`.

use std::path::{Path, PathBuf};

use weir_error::{Error, Place};
use weir_spark_sql::{Step, quoted, read_script, string_literal};

use crate::Result;

/// `%run`s in all, however they nest.
const MAX_RUNS: usize = 1000;
/// An export adds one of these to a notebook's name.
const ENDINGS: [&str; 5] = ["", ".sql", ".py", ".scala", ".r"];

pub(super) type Statements = Vec<(Place, String)>;

#[derive(Default)]
struct Reader {
    statements: Statements,
    /// The files that are being read, outermost first.
    open: Vec<PathBuf>,
    runs: usize,
}

pub(super) fn of_text(text: &str) -> Result<Statements> {
    let mut reader = Reader::default();
    reader.text(text, Path::new(""), None).map(|()| reader.statements)
}

pub(super) fn of_file(path: &Path) -> Result<Statements> {
    let mut reader = Reader::default();
    reader.file(path, None).map(|()| reader.statements)
}

/// The statement that gives `:name` and `${name}` this value.
pub(super) fn setting_variable(name: &str, value: &str) -> String {
    format!("SET weir.var.{} = {}", quoted(name), literal(value))
}

/// A `${` within it stays as it is.
fn literal(text: &str) -> String {
    string_literal(text).replace('$', "\\$")
}

impl Reader {
    /// Places name the file as `shown`.
    fn file(&mut self, path: &Path, shown: Option<String>) -> Result {
        let (text, real) = (weir_client::read_file(path)?, path.canonicalize().unwrap_or(path.into()));
        if self.open.contains(&real) {
            return Err(format!("{} has itself %run", path.display()).into());
        }
        self.open.push(real);
        self.text(&text, path.parent().unwrap_or(path), shown)?;
        self.open.pop();
        Ok(())
    }

    fn text(&mut self, text: &str, folder: &Path, file: Option<String>) -> Result {
        let steps = read_script(text).map_err(|error| match &file {
            Some(file) => Error::from(error.context(file)),
            None => Error::from(error),
        });
        for (line, step) in steps? {
            let place = Place { line, file: file.clone() };
            match step {
                Step::Sql(sql) => self.statements.push((place, sql.into())),
                Step::Run { path, arguments } => {
                    self.runs += 1;
                    if self.runs > MAX_RUNS {
                        return Err(format!("a script may have at most {MAX_RUNS} notebooks %run").into());
                    }
                    let path = path.trim_start_matches("./");
                    let files = ENDINGS.iter().map(|ending| format!("{path}{ending}"));
                    // Fabric keeps each notebook in a folder of its own.
                    let fabrics = ["", "../"].map(|up| format!("{up}{path}.Notebook/notebook-content.sql"));
                    let found = files.chain(fabrics).map(|file| folder.join(file)).find(|file| file.is_file()).ok_or_else(|| {
                        let named = folder.join(path);
                        format!("the %run at {place} names {}, but there is no such file, with or without .sql", named.display())
                    })?;
                    let arguments: Vec<_> = arguments
                        .iter()
                        .map(|(name, value)| format!("{} = {}", literal(name), literal(value)))
                        .collect();
                    let list = if arguments.is_empty() {
                        String::new()
                    } else {
                        format!(" ({})", arguments.join(", "))
                    };
                    self.statements.push((place.clone(), format!("ENTER NOTEBOOK{list}")));
                    self.file(&found, Some(found.display().to_string()))?;
                    self.statements.push((place, "LEAVE NOTEBOOK".into()));
                }
            }
        }
        Ok(())
    }
}
