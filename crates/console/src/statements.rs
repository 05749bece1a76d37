//! Running and recent statements, and the plan and the scans of one.

use axum::Extension;
use axum::extract::Path;
use axum::response::Redirect;
use indicatif::{HumanBytes, HumanCount};
use itertools::Itertools;
use maud::{Markup, html};
use weir_coordinator::{Activity, Coordinator, ScanSummary, Unopened};

use crate::page::{Page, PageError, page};
use crate::visitor::Visitor;
use crate::{charts, tables};

const LISTED: usize = 200;
const LISTED_CHARS: usize = 160;

pub(crate) async fn list(Extension(visitor): Extension<Visitor>) -> Page {
    let mut all = visitor.session().monitor().statements();
    all.sort_by_cached_key(|activity| !is_open(activity));
    Ok(page(
        "Statements",
        "Statements",
        all.iter().any(|it| is_open(it)),
        html! {
            @if all.is_empty() { p { "No statement has run yet." } } @else { table {
                tr {
                    th { "Started (UTC)" } th { "User" } th { "SQL" } th { "State" }
                    th.number { "Seconds" } th.number { "Files read" } th.number { "Files skipped" } th {}
                }
                @for activity in all.iter().take(LISTED) { tr {
                    @let done = activity.progress();
                    td.whole { (activity.started_at.format("%Y-%m-%d %H:%M:%S")) }
                    td { (activity.user) }
                    td { a.sql href={ "/statements/" (activity.id) } { (activity.sql().chars().take(LISTED_CHARS).collect::<String>()) } }
                    td { (state(activity)) }
                    td.number { (format!("{:.3}", activity.elapsed().as_secs_f64())) }
                    td.number { (HumanCount(done.files_read)) }
                    td.number { (HumanCount(done.files_skipped)) }
                    td { (cancel_button(activity)) }
                } }
            } }
        },
    ))
}

pub(crate) async fn show(Extension(visitor): Extension<Visitor>, Path(id): Path<String>) -> Page {
    let activity = visitor.session().monitor().statements().into_iter().find(|it| it.id == id);
    let activity = activity.ok_or_else(|| PageError(format!("You have no recent statement {id}.")))?;
    let (error, plans, mut scans) =
        (visitor.session().monitor().error_of(&activity), activity.plans(), activity.scans());
    scans.sort_by_key(|scan| std::cmp::Reverse(scan.files_total));
    Ok(page(
        "Statements",
        &format!("Statement {id}"),
        is_open(&activity),
        html! {
            pre { (activity.sql()) }
            div.status {
                (state(&activity)) (figures(&activity)) (cancel_button(&activity))
                @if activity.is_sql_whole() { a href={ "/?statement=" (id) } { "Open in the editor" } }
            }
            @if let Some(error) = error { p.error { (error) } }
            @for scan in &scans { (scan_section(scan, &visitor.coordinator)) }
            @if !plans.is_empty() { h2 { "Plan" } pre.plan { (plans) } }
        },
    ))
}

pub(crate) async fn cancel(Extension(visitor): Extension<Visitor>, Path(id): Path<String>) -> Redirect {
    visitor.session().monitor().kill(&id);
    Redirect::to("/statements")
}

fn is_open(activity: &Activity) -> bool {
    !activity.has_ended()
}

fn state(activity: &Activity) -> Markup {
    let name = activity.phase().name();
    html! { span class={ "state " (name) } { (name) } }
}

fn cancel_button(activity: &Activity) -> Markup {
    html! { @if is_open(activity) {
        form method="post" action={ "/statements/" (activity.id) "/cancel" } { button.cancel id={ "cancel-" (activity.id) } { "Cancel" } }
    } }
}

pub(crate) fn figures(activity: &Activity) -> Markup {
    let done = activity.progress();
    html! {
        span { (format!("{:.3} s", activity.elapsed().as_secs_f64())) }
        @if is_open(activity) { span { (done.step) } }
        @if done.files_read + done.files_skipped > 0 { span {
            (HumanCount(done.files_read)) " files read (" (HumanBytes(done.bytes_read)) "), "
            (HumanCount(done.files_skipped)) " skipped"
        } }
    }
}

fn why(reason: Unopened) -> &'static str {
    match reason {
        Unopened::Predicate => "by the WHERE clause",
        Unopened::JoinFilter => "by join filters",
        Unopened::Limit => "not needed for the LIMIT",
        Unopened::NotSelected => "that the statement had no need to open",
        Unopened::Counted => "counted from the log",
        Unopened::NotReached => "not needed for the result",
    }
}

fn scan_section(scan: &ScanSummary, coordinator: &Coordinator) -> Markup {
    html! { section {
        h2 {
            @match tables::link(coordinator, &scan.location) {
                Some(path) => a href=(path) { (scan.table) },
                None => (scan.table),
            }
            ": " (HumanCount(scan.files_read)) " of " (HumanCount(scan.files_total)) " files read"
        }
        @if scan.stripes.len() > 1 {
            (charts::stripes(&scan.stripes))
            p.note { "The table's files from left to right: " span.key.read { "read" } span.key.skipped { "skipped" } }
        }
        ul {
            li {
                @let reasons = scan.unopened().into_iter().map(|(reason, count)| format!("{} {}", HumanCount(count), why(reason))).join(", ");
                "Files skipped: " (if reasons.is_empty() { "none" } else { &reasons }) "."
            }
            li {
                "Rows: " (HumanCount(scan.rows_in_files)) " in the files read, " (HumanCount(scan.rows_decoded))
                " decoded, " (HumanCount(scan.rows_kept)) " kept. Bytes read: " (HumanBytes(scan.bytes_read)) "."
            }
            @for filter in &scan.filters { li { "Join " (filter) ". The scan waited " (scan.waited.as_millis()) " ms." } }
            @for index in &scan.indexes { li { "The " (index) "." } }
            @if scan.files_skipped_index > 0 { li { "Indexes ruled out " (HumanCount(scan.files_skipped_index)) " of the skipped files." } }
        }
        @if let Some(reason) = &scan.reason { p.reason { (reason) } }
    } }
}
