//! Lays out a result for a terminal, without leaving anything out.

use std::io::IsTerminal;

use comfy_table::{ContentArrangement, Table};

/// Arrow's borders, which a pipe gets too.
const BORDERS: &str = "||--+-++|    ++++++";
/// What a column takes beside its text.
const FRAME: usize = 3;
/// A column is not wrapped to be narrower than this.
const LEAST_WIDTH: u16 = 16;

/// `None` unless the output goes to a terminal.
pub(super) fn terminal_width() -> Option<u16> {
    std::io::stdout().is_terminal().then(|| console::Term::stdout().size().1)
}

/// A table, with long values wrapped. If even that is wider than `width`, each row is a table of names and values.
pub(super) fn fitted(names: &[&str], rows: &[Vec<String>], rows_before: usize, width: u16) -> String {
    let mut whole = table(names.iter().copied(), width);
    whole.add_rows(rows.iter().map(|row| row.iter().map(|it| visible(it))));
    let least = whole
        .column_max_content_widths()
        .iter()
        .map(|it| usize::from(*it.min(&LEAST_WIDTH)) + FRAME)
        .sum::<usize>();
    if least < width.into() {
        return whole.to_string();
    }
    if rows.is_empty() {
        return table(["no rows; the columns are"], width)
            .add_rows(names.iter().map(|name| [visible(name)]))
            .to_string();
    }
    let record = |(number, row): (usize, &Vec<String>)| {
        let mut record = table([&*format!("row {number}"), ""], width);
        record
            .add_rows(names.iter().zip(row).map(|(name, value)| [visible(name), visible(value)]))
            .to_string()
    };
    (rows_before + 1..).zip(rows).map(record).collect::<Vec<_>>().join("\n")
}

fn table<'a>(header: impl IntoIterator<Item = &'a str>, width: u16) -> Table {
    let mut table = Table::new();
    table.load_preset(BORDERS).set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
    table.set_header(header.into_iter().map(visible).collect::<Vec<_>>());
    table
}

/// A terminal would obey control characters.
fn visible(text: &str) -> String {
    let shown = |c: char| if c.is_control() && c != '\n' { c.escape_default().to_string() } else { c.into() };
    text.chars().map(shown).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_too_wide_or_left_out() {
        for columns in 1..30 {
            let names: Vec<_> = (0..columns).map(|at| format!("name{at}")).collect();
            let row: Vec<_> = (0..columns).map(|at| "§".repeat(at * 7 % 90 + 1)).collect();
            let text =
                fitted(&names.iter().map(|it| &**it).collect::<Vec<_>>(), std::slice::from_ref(&row), 0, 80);
            assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
            assert_eq!(text.matches('§').count(), row.concat().chars().count());
        }
    }
}
