//! The page on which SQL is typed and run.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use maud::{Markup, html};
use serde::Deserialize;

use crate::output;
use crate::page::{Page, PageError, wide_page};
use crate::result::Results;
use crate::resume::Repeat;
use crate::run::{End, Run, Runs};
use crate::visitor::{Visitor, is_id, new_id};
use crate::workbench::{Workbench, Workbenches};

/// A script that ends within this time is shown with its result at once.
const INLINE_WAIT: Duration = Duration::from_millis(300);

#[derive(Clone, Default)]
pub(crate) struct Editors {
    benches: Workbenches,
    runs: Runs,
    results: Results,
}

/// What to put into the editor.
#[derive(Deserialize)]
pub(crate) struct Opened {
    sql: Option<String>,
    statement: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Submitted {
    sql: String,
    /// The id that the run is to have. A form that is sent twice makes one run.
    run: Option<String>,
    /// The [`Workbench::context`] that the page showed.
    context: Option<String>,
    repeat: Option<Repeat>,
}

#[derive(Deserialize)]
pub(crate) struct Shown {
    rows: Option<usize>,
}

pub(crate) async fn open(
    State(editors): State<Editors>,
    Extension(visitor): Extension<Visitor>,
    Query(opened): Query<Opened>,
) -> Page {
    let bench = editors.benches.of(&visitor);
    let statement = opened.statement.map(|id| {
        let found =
            bench.session().monitor().statements().into_iter().find(|it| it.id == id && it.is_sql_whole());
        found
            .map(|it| it.sql().to_owned())
            .ok_or_else(|| PageError(format!("You have no recent statement {id}.")))
    });
    let opened = statement.transpose()?.or(opened.sql);
    let latest = bench.latest.lock().as_ref().and_then(|id| editors.runs.find(visitor.user.name(), id));
    let latest = latest.filter(|run| opened.is_none() || run.is_running());
    let shown = latest.as_deref().map(|run| (run, run.is_running()));
    let output = latest.as_ref().map(|run| output::of(run, &editors.results, None));
    Ok(editor(&bench, shown, opened.as_deref(), output.unwrap_or_default()))
}

pub(crate) async fn start(
    State(editors): State<Editors>,
    Extension(visitor): Extension<Visitor>,
    Form(form): Form<Submitted>,
) -> Redirect {
    let (bench, user, sql) =
        (editors.benches.of(&visitor), visitor.user.name(), form.sql.replace("\r\n", "\n"));
    let is_outdated = form.context.is_some_and(|shown| shown != bench.context());
    let (id, task) = {
        let mut latest = bench.latest.lock();
        // A page that the browser has gone back to sends its old id with a new text.
        let given =
            form.run.filter(|id| is_id(id) && editors.runs.find(user, id).is_none_or(|run| run.sql == sql));
        let id = editors.runs.running(user, &sql).or(given).unwrap_or_else(new_id);
        let (bench, results) = (bench.clone(), editors.results.clone());
        let work = |run: Arc<Run>| async move {
            if is_outdated { End::Outdated } else { run.execute(&bench, &results, form.repeat).await }
        };
        let task = editors.runs.start(user, &id, &sql, work);
        (latest.insert(id).clone(), task)
    };
    if let Some(task) = task {
        drop(tokio::time::timeout(INLINE_WAIT, task).await);
    }
    Redirect::to(&format!("/runs/{id}"))
}

pub(crate) async fn show(
    State(editors): State<Editors>,
    Extension(visitor): Extension<Visitor>,
    Path(id): Path<String>,
    Query(shown): Query<Shown>,
) -> Response {
    let bench = editors.benches.of(&visitor);
    let Some(run) = editors.runs.find(visitor.user.name(), &id) else {
        let note = html! { p.note #unknown { "This run is not known here, or no longer kept. " a href="/statements" { "Statements" } " lists what has run." } };
        return (StatusCode::NOT_FOUND, editor(&bench, None, None, note)).into_response();
    };
    // Read first, so that no page says that the run is over and shows a part of it.
    let is_running = run.is_running();
    let output = output::of(&run, &editors.results, shown.rows);
    editor(&bench, Some((&run, is_running)), None, output).into_response()
}

pub(crate) async fn cancel(
    State(editors): State<Editors>,
    Extension(visitor): Extension<Visitor>,
    Path(id): Path<String>,
) -> Redirect {
    let Some(run) = editors.runs.find(visitor.user.name(), &id) else { return Redirect::to("/") };
    if run.is_running() {
        run.script.cancel();
    }
    Redirect::to(&format!("/runs/{}", run.id))
}

pub(crate) async fn download(
    State(editors): State<Editors>,
    Extension(visitor): Extension<Visitor>,
    Path((id, statement)): Path<(String, String)>,
) -> Page<Response> {
    let is_own = |run: Arc<Run>| {
        run.state.lock().steps.iter().flat_map(|step| &step.activity).any(|it| it.id == statement)
    };
    let rows = editors
        .results
        .of(&statement)
        .filter(|_| editors.runs.find(visitor.user.name(), &id).is_some_and(is_own));
    let Some(download) = rows.as_ref().and_then(|rows| rows.download.as_ref().ok()) else {
        return Err(PageError("These rows are no longer kept. Run the query again.".into()));
    };
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".into()),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"rows.csv\"".into()),
        (header::CONTENT_LENGTH, download.bytes.to_string()),
    ];
    Ok((headers, download.body()).into_response())
}

pub(crate) async fn reset(
    State(editors): State<Editors>,
    Extension(visitor): Extension<Visitor>,
) -> Redirect {
    editors.benches.of(&visitor).start_anew(visitor.session());
    Redirect::to("/")
}

/// `run` comes with whether it is running. `opened` takes the place of whatever was typed.
fn editor(
    bench: &Workbench,
    run: Option<(&Run, bool)>,
    opened: Option<&str>,
    output: Markup,
) -> Html<String> {
    let (run, is_running) = (run.map(|it| it.0), run.is_some_and(|it| it.1));
    let (id, context) = (run.map(|it| &it.id), bench.context());
    wide_page(
        "SQL",
        html! {
            aside #outline aria-label="Tables and columns" { noscript { a href="/tables" { "Tables" } } }
            div.work {
                form #editor method="post" action="/" {
                    div.code {
                        pre #gutter aria-hidden="true" {}
                        // A browser drops the line break that a text area starts with.
                        textarea name="sql" aria-label="SQL" spellcheck="false" autocomplete="off" wrap="off" required autofocus
                            placeholder="SHOW TABLES" data-opened[opened.is_some()] { "\n" (opened.or(run.map(|it| &*it.sql)).unwrap_or_default()) }
                    }
                    input type="hidden" name="run" value=(new_id());
                    div.status {
                        button #run title="Ctrl+Enter" { "Run" }
                        button #cancel.cancel form="cancelling" hidden[!is_running] { "Cancel" }
                        button #earlier.link type="button" hidden { "Bring back the earlier text" }
                    @if is_running { noscript { a href="" { "See how it is going" } } }
                    span #session.note data-part {
                            input type="hidden" name="context" value=(context);
                            "Schema " code {
                                @if bench.session().catalog() != weir_catalog::DEFAULT_CATALOG { (bench.session().catalog()) "." }
                                (bench.session().schema())
                            }
                            ". USE, SET and temporary views last from run to run. "
                            @if !context.is_empty() { button #reset.link form="resetting" { "Start anew" } }
                        }
                    }
                }
                form #cancelling method="post" action={ "/runs/" (id.map_or("none", String::as_str)) "/cancel" } {}
                form #resetting method="post" action="/session/reset" {}
                div #output data-part data-run=[id] data-live[is_running] { (output) }
            }
        },
    )
}
