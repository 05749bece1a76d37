//! What the editor shows of a run: how each statement went, and the rows of one.

use indicatif::HumanCount;
use itertools::Itertools;
use maud::{Markup, html};
use weir_coordinator::Reach;

use crate::result::Results;
use crate::run::{Count, End, Outcome, Run, Step};
use crate::statements;

const LISTED_CHARS: usize = 120;

/// `chosen` is the position of the statement whose rows are shown. Without one it is the last that has any.
pub(crate) fn of(run: &Run, results: &Results, chosen: Option<usize>) -> Markup {
    let state = run.state.lock();
    let has_rows = |at: &usize| match state.steps[*at].outcome {
        Outcome::Done(_, Count::Returned(_)) => true,
        Outcome::Done(_, Count::Changed(_)) => at + 1 == state.steps.len(),
        _ => false,
    };
    let shown = (0..state.steps.len()).filter(has_rows).rfind(|at| chosen.is_none_or(|it| it == *at));
    let shown = shown.filter(|_| matches!(state.end, Some(End::Finished)) || chosen.is_some());
    let is_resumed = state.steps.iter().any(|step| matches!(step.outcome, Outcome::Skipped(_)));
    html! {
        @if !matches!(state.end, Some(End::Asking(_) | End::Outdated)) && !state.steps.is_empty() {
            div.steps data-scroll="steps" { table #steps {
                @for (at, step) in state.steps.iter().enumerate() { tr.shown[shown == Some(at) && state.steps.len() > 1] {
                    (row(run, step, (has_rows(&at) && shown != Some(at)).then_some(at)))
                } }
            } }
        }
        @if is_resumed && state.end.is_some() {
            p.reason {
                "This run went on from one that had ended early, and left out what had finished there. "
                button #all form="editor" name="repeat" value="all" { "Run all of it again" }
            }
        }
        @match &state.end {
            None | Some(End::Finished) => {},
            Some(End::Failed(error, line)) => p.error role="alert" data-line=[line] {
                (error)
                @if let Some(line) = line { "\n" button.link type="button" data-go-to=(line) { "Go to line " (line) } }
            },
            Some(End::Asking(lines)) => p.reason role="alert" {
                "Nothing has run. A script that ended early has already committed what is at "
                @if lines.len() == 1 { "line " } @else { "lines " } (lines.iter().dedup().join(", ")) ". "
                button #skip form="editor" name="repeat" value="skip" { "Leave that out" }
                button #all form="editor" name="repeat" value="all" { "Run all of it again" }
            },
            Some(End::Outdated) => p.reason role="alert" {
                "Nothing has run. Since this page was shown, the session has been changed in another tab, or has ended "
                "with its USE, SET and temporary views. Check the schema above, and run the script again."
            },
        }
        @if let Some(activity) = shown.and_then(|at| state.steps[at].activity.as_ref()) { (rows(run, results, &activity.id)) }
    }
}

/// `other_rows` is its position, if it has rows that are not shown.
fn row(run: &Run, step: &Step, other_rows: Option<usize>) -> Markup {
    let (class, word) = match step.outcome {
        Outcome::NotRun => ("waiting", "not run"),
        Outcome::Skipped(Reach::Storage) => ("skipped", "committed before"),
        Outcome::Skipped(_) => ("skipped", "ran before"),
        Outcome::Running => ("running", "running"),
        Outcome::Done(Reach::Storage, _) => ("finished", "committed"),
        Outcome::Done(..) => ("finished", "finished"),
        Outcome::Failed => ("failed", "failed"),
        Outcome::Cancelled => ("cancelled", "cancelled"),
    };
    let running = || run.script.latest().filter(|it| step.outcome == Outcome::Running && !it.has_ended());
    html! {
        td.note.whole { button.link type="button" data-go-to=(step.line) { "line " (step.line) } }
        td.sql { (step.sql.chars().take(LISTED_CHARS).collect::<String>()) }
        td { span class={ "state " (class) } { (word) } }
        td.whole { @match (step.outcome, other_rows) {
            (Outcome::Done(_, Count::Changed(count)), _) => { (counted(count)) " changed" },
            (Outcome::Done(_, Count::Returned(count)), Some(at)) => a href={ "/runs/" (run.id) "?rows=" (at) } { (counted(count)) },
            (Outcome::Done(_, Count::Returned(count)), None) => (counted(count)),
            _ => {},
        } }
        td.whole { @if let Some(activity) = step.activity.clone().or_else(running) {
            span.figures { (statements::figures(&activity)) a href={ "/statements/" (activity.id) } { "Plan and files" } }
        } }
    }
}

fn counted(rows: u64) -> String {
    format!("{} {}", HumanCount(rows), if rows == 1 { "row" } else { "rows" })
}

fn rows(run: &Run, results: &Results, statement: &str) -> Markup {
    let Some(rows) = results.of(statement) else {
        return html! { p.note { "These rows are no longer kept." } };
    };
    html! {
        p.figures {
            span.note {
                (counted(rows.count))
                @if (rows.grid.len() as u64) < rows.count { ", of which the first " (HumanCount(rows.grid.len() as u64)) " are shown" }
            }
            @match &rows.download {
                Ok(_) => a href={ "/runs/" (run.id) "/" (statement) "/rows.csv" } download { "Download CSV" },
                Err(reason) => span.note { "There is no download, since " (reason) ". COPY .. TO writes any number of rows." },
            }
        }
        (rows.grid.markup())
    }
}
