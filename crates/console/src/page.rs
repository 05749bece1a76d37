//! What all pages share.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use weir_error::Error;

const SECTIONS: [(&str, &str); 4] =
    [("SQL", "/"), ("Statements", "/statements"), ("Tables", "/tables"), ("Workers", "/workers")];

pub(crate) type Page<T = Html<String>> = Result<T, PageError>;

/// Why there is no such page.
pub(crate) struct PageError(pub(crate) String);

impl<T: Into<Error>> From<T> for PageError {
    fn from(error: T) -> Self {
        Self(error.into().to_string())
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        (StatusCode::NOT_FOUND, page("", "Not available", false, html! { p.error { (self.0) } }))
            .into_response()
    }
}

/// The path of a table's page, or of another `kind` of thing about it.
pub(crate) fn path_of(kind: &str, catalog: &str, schema: &str, name: &str) -> String {
    let encoded = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
    let query = (catalog != weir_catalog::DEFAULT_CATALOG).then(|| format!("?catalog={}", encoded(catalog)));
    format!("/{kind}/{}/{}{}", encoded(schema), encoded(name), query.unwrap_or_default())
}

/// A link that puts `sql` into the editor, and runs nothing.
pub(crate) fn editor_link(label: &str, sql: &str) -> Markup {
    html! { a href={ "/?sql=" (utf8_percent_encode(sql, NON_ALPHANUMERIC)) } { (label) } }
}

/// A page that `is_live` keeps itself up to date.
pub(crate) fn page(section: &str, title: &str, is_live: bool, content: Markup) -> Html<String> {
    frame(
        section,
        title,
        is_live,
        html! { main #main data-part data-live[is_live] { h1 { (title) } (content) } },
    )
}

/// A page that fills the window. It never loads itself again, which would wipe what is typed.
pub(crate) fn wide_page(section: &str, content: Markup) -> Html<String> {
    frame(section, section, false, html! { main.wide { (content) } })
}

fn frame(section: &str, title: &str, is_live: bool, main: Markup) -> Html<String> {
    let whole = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                @if is_live { noscript { meta http-equiv="refresh" content="1"; } }
                title { (title) " · Weir" }
                link rel="stylesheet" href="/style.css";
                script type="module" src="/console.js" {}
            }
            body {
                nav {
                    strong { "Weir" }
                    @for (name, path) in SECTIONS { a href=(path) aria-current=[(name == section).then_some("page")] { (name) } }
                    span #offline role="alert" hidden { "The server does not answer." }
                }
                (main)
            }
        }
    };
    Html(whole.into_string())
}
